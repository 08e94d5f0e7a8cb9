"""Tuning a dispatch rule: a build in which each path can be forced, a sweep, a fit, and the rule as code."""

import time
from dataclasses import replace

from autotune.errors import AutotuneError
from autotune.export import export, rule_text
from autotune.export.plugin import EXPORTERS
from autotune.markdown import escaped, fenced
from autotune.results.frames import to_cells
from autotune.results.model import Status
from autotune.source.bench import ONE_KIND, with_problems
from autotune.source.edits import apply_edits, rendered
from autotune.source.job import Job, Proposal
from autotune.source.schema import Edit, SourceSection
from autotune.table import INCUMBENT, Leaf, Lookup, Table
from autotune.tuning import run_tuning


def check_export(section: SourceSection) -> None:
    if section.export is not None and EXPORTERS.get(section.export).insertions is None:
        able = ", ".join(each.name for each in EXPORTERS if each.insertions)
        raise AutotuneError(f"source.export: {section.export} cannot write into a source tree. Use {able}.")


def tune_rule(job: Job, format: str) -> Proposal:
    space, section, checkout = job.bench.space, job.bench.section, job.builder.checkout
    forcing = apply_edits(checkout, rendered(section.force, job.templates))
    forced = job.builder.require("the source with every path forced in turn", forcing)
    builds = {str(each.params.get("build", each.name)): forced for each in space.variants}
    options = replace(job.bench.options, builds=builds)
    if job.problems.reduced:
        space, options = with_problems(space, job.problems.swept), replace(options, values={})
    [tuning] = run_tuning(
        space, job.out, options, job.fit_options, format, job.guarded, time.monotonic(), ONE_KIND
    )

    table = tuning.fit.table
    tuned, existing = Lookup(table), Lookup(replace(table, root=Leaf((INCUMBENT,))))
    differs = any(tuned(*problem) != existing(*problem) for problem in job.problems.swept)
    changes = apply_edits(checkout, _rule_edits(job, table)) if differs else {}
    check = job.check(changes, {each for each in job.problems.checked if tuned(*each) != existing(*each)})
    job.refuse_broken(changes, check)
    cells = sum(each.status == Status.OK for each in to_cells(tuning.results))
    swept = f"The rule was fitted to {cells:,} timed cells of {escaped(space.name)}."
    # The two builds give the model's times, so the table's forecast of them is dropped.
    tuning = replace(tuning, model_times=None)
    return Proposal(changes, check, [swept, fenced(rule_text(table))], tuning.store_path, tuning)


def _rule_edits(job: Job, table: Table) -> list[Edit]:
    section = job.bench.section
    edits = rendered(section.rule, job.templates, export=lambda format: export(table, format))
    if section.export is not None and (insertions := EXPORTERS.get(section.export).insertions):
        edits += [Edit(**vars(each)) for each in insertions(table)]
    return edits
