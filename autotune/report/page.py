"""The report: one HTML file with a section for each set of results."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup, escape

from autotune.arguments import checked
from autotune.errors import AutotuneError
from autotune.files import write_atomically
from autotune.learn import Fit, FitOptions, fit
from autotune.learn.data.choices import NO_CHOICE, at, descend
from autotune.learn.data.columns import Array
from autotune.learn.evaluation.cards import disputes
from autotune.learn.evaluation.model import headline_of
from autotune.learn.evaluation.scoring import score_table
from autotune.report import coverage
from autotune.report.evidence import Evidence, gather
from autotune.report.figures import figures
from autotune.report.palette import Style, palette
from autotune.results.comparison import stored_headline
from autotune.results.model import Results
from autotune.table import Leaf, Table
from autotune.table.display import SHOWN, tree_html, visible
from autotune.table.edits import without_stale_figures
from autotune.table.source_hash import same_source
from autotune.table.values import problem_text
from autotune.version import VERSION

log = logging.getLogger(__name__)

# The least effort at which a fit still holds shapes out.
_OWN_EFFORT = 0.2
# The most rows of any list on the page.
_MOST_LISTED = 200


@checked
def write_report(
    results: Results | Iterable[Results], out: str | PathLike[str], table: Table | Fit | None = None
) -> None:
    """Write one self-contained HTML file.

    With a table or a `Fit`, it covers the results of that space and arch, or all if none are. Without,
    it fits a quick table to each set of results.
    """
    parts = [results] if isinstance(results, Results) else list(results)
    if not parts:
        raise AutotuneError("There are no results to report on.")
    if isinstance(table, Table):
        table = without_stale_figures(table)
    if table is not None:
        parts = _matching(parts, table.table if isinstance(table, Fit) else table)
    rules = [table or _own_fit(each) for each in parts]
    gathered = [gather(each, rule) for each, rule in zip(parts, rules, strict=True)]
    styles = palette([each.measurements for each in gathered])
    sections = [
        _section(replace(each, styles=styles), rule if isinstance(rule, Fit) else None)
        for each, rule in zip(gathered, rules, strict=True)
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autotune.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else visible(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"problem": problem_text, "count": "{:,}".format, "ratio": "{:.3f}".format}
    page = environment.get_template("report.html").render(
        sections=sections,
        disputes=disputes(parts),
        mark=lambda name: _mark(styles, name),
        own_effort=_OWN_EFFORT if table is None else None,
        most=_MOST_LISTED,
        version=VERSION,
    )
    write_atomically(Path(out), page)


def _matching(parts: list[Results], table: Table) -> list[Results]:
    kept = [each for each in parts if each.run.space == table.space] or parts
    kept = [each for each in kept if each.run.arch == table.arch] or kept
    for each in parts:
        if each not in kept:
            log.warning("leaving out %s on %s, which the table is not for", each.run.space, each.run.arch)
    return kept


def _own_fit(results: Results) -> Fit | None:
    """Fit a quick table, or return None if every cell failed."""
    return fit(results, FitOptions(effort=_OWN_EFFORT)) if results.has_times else None


def _mark(styles: Mapping[str, Style], name: str) -> Markup:
    if (style := styles.get(name)) is None:
        return Markup()
    return Markup('<span class="key" style="background:{0.colour};color:{0.ink}">{0.letter}</span>').format(
        style
    )


def _section(evidence: Evidence, fitted: Fit | None) -> dict[str, Any]:
    measurements, table = evidence.measurements, evidence.table
    section: dict[str, Any] = {
        "run": evidence.results.run,
        "table": table,
        "fit": fitted,
        "problems": len(measurements),
        "cells": int(measurements.timed.sum()),
        "samples": measurements.samples,
        "dropped": measurements.dropped,
        "variants": coverage.variant_counts(evidence),
        "axes": coverage.axis_ranges(evidence),
        "failures": coverage.failures(evidence),
        "flags": coverage.flag_counts(evidence),
    }
    if table is not None:
        section |= _verdict(evidence, table)
    return section | {"figures": figures(evidence, fitted)}


def _verdict(evidence: Evidence, table: Table) -> dict[str, Any]:
    measurements, run = evidence.measurements, evidence.results.run
    score = score_table(table, run, measurements, evidence.picks)
    log_regret = at(measurements.log_regret, evidence.picks.timed)
    remarks = {}
    for node, rows, _ in descend(table, measurements.problems):
        if isinstance(node, Leaf) and len(scored := log_regret[rows][~np.isnan(log_regret[rows])]):
            remarks[id(node)] = f"{len(scored):,} measured, worst regret {np.exp(scored.max()):.2f}"
            remarks[id(node)] += _passed_over(node, evidence, rows)
    tree = tree_html(
        table.root,
        table.incumbent is not None,
        lambda name: str(_mark(evidence.styles, name)),
        lambda leaf: f' <span class="remark">{remarks.get(id(leaf), "nothing measured")}</span>',
    )
    then, hashes = (
        _mapping(table.provenance.get("fingerprint")),
        {v.name: v.source_hash for v in run.variants},
    )
    regret = _mapping(table.provenance.get("regret"))
    same_size = table.provenance.get("samples") == measurements.samples
    differing = {
        key
        for key, value in _mapping(table.provenance.get("before_and_after")).items()
        if key in ("changed", "slower", "faster", "lowest") and value != getattr(score.comparison, key)
    }
    # An older table has no digest of its rule, so an edit shows only in its figures.
    is_edited = same_size and "changed" in differing
    has_held_out = (
        not is_edited
        and regret.get("held_out")
        and all(_is_ratio(regret.get(key)) for key in ("geomean", "p99", "worst"))
    )
    headline = stored_headline(table.provenance)
    # The stored figure is the headline only if it was held out, or is of these very results.
    if headline is None or not (has_held_out or (same_size and not differing)):
        headline = replace(headline_of(score, held_out=False), basis="on these results")
    return {
        "score": score,
        "held_out": regret if has_held_out else None,
        "headline": headline,
        "size_reason": table.provenance.get("size_reason") or "",
        "tree": Markup(tree),
        "terms": table.terms(),
        "options": _mapping(table.provenance.get("options")),
        "unlike": [
            *([f"the arch ({table.arch})"] if table.arch != run.arch else []),
            *(f"{key} ({then[key]})" for key in then if run.fingerprint.get(key, then[key]) != then[key]),
            *(
                f"the source of {each.name}"
                for each in table.variants
                if each.source_hash
                and not same_source(hashes.get(each.name) or each.source_hash, each.source_hash)
            ),
        ],
    }


def _passed_over(leaf: Leaf, evidence: Evidence, rows: Array) -> str:
    """Return a remark, in HTML, if the leaf's first variant is not the one scored on all of its problems."""
    first, names = next(iter(leaf.ranking), None), evidence.measurements.variants
    scored = Counter(names[each] for each in evidence.picks.timed[rows] if each != NO_CHOICE)
    if first not in names or scored[first] == scored.total():
        return ""
    counts = [f"{escape(visible(name))} on {count:,}" for name, count in scored.most_common(SHOWN)]
    return f"; scored with {', '.join(counts)}" + ", &hellip;" * (len(scored) > SHOWN)


def _is_ratio(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < 1e300


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}
