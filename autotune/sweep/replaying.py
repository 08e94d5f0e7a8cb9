"""The budgeted search, with recorded timings as the device."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.expr import compile_expr, parse, settle
from autotune.learn.data.measurements import summarise
from autotune.learn.data.regions import infer_coverage
from autotune.measure.executor import LocalExecutor
from autotune.results.frames import to_cells, to_results
from autotune.results.loading import load_results
from autotune.results.model import Results, Row, Run
from autotune.results.store import Store
from autotune.runners.protocol import Setup
from autotune.runners.replay import ReplayRunner
from autotune.space.model import AxisSpec, Space, VariantSpec
from autotune.sweep.budget import Budget
from autotune.sweep.campaign import Campaign, Limits
from autotune.sweep.progress import ProgressBar
from autotune.sweep.sweeping import run_campaign

_ALWAYS = parse("True")
_NOTE = "A replay: the search chose among recorded timings, and timed nothing."


def replay(
    timings: str | PathLike[str],
    out: str | PathLike[str],
    *,
    budget: str | None = None,
    arch: str | None = None,
    ignore: Collection[str] = (),
    progress: bool = False,
) -> Results:
    """Search a tidy CSV or a store as a sweep searches a device, and store the cells that it asks for.

    `budget` is a share such as "10%". `arch` and `ignore` are as for `load_results`.
    """
    limit, path = Budget.parse(budget), Path(timings)
    if limit.seconds != Budget().seconds:
        raise AutotuneError(f"--budget {budget}: a replay times nothing, so give a share such as 10%.")
    recorded = _recording(path, arch, ignore)
    if Path(out).exists() and path.samefile(out):
        raise AutotuneError(f"--out {out} is the file being replayed. Name a new store.")
    run, cells = recorded.run, to_cells(recorded)
    content = hashlib.sha256("".join(sorted(map(repr, cells))).encode()).hexdigest()[:16]
    setup = Setup(run.arch, {**run.fingerprint, "replay": content}, unit=run.unit, notes=(*run.notes, _NOTE))
    runner = ReplayRunner(setup, cells)
    definition = _RecordedDefinition(recorded, runner)

    workload: dict[Row, float] = {}
    for cell in sorted(cells, key=lambda each: each.problem):
        # A weight of zero still has to have its turn.
        workload[cell.problem] = max(cell.weight, workload.get(cell.problem, 1e-12))
    sizes = [len(runner.recorded(problem)) for problem in workload]
    allowed = limit.cells(sum(sizes))
    if allowed < min((each for each in sizes if each > 1), default=1):
        raise AutotuneError(
            f"--budget {budget} is {allowed} of the {sum(sizes):,} cells in {path}, too few for one problem. "
            "Give a larger share."
        )
    space = Space(
        name=run.space,
        path=path,
        axes=tuple(AxisSpec(name, kind) for name, kind in run.axes.items()),
        templates=(),
        variants=tuple(VariantSpec(each.name, {}, _ALWAYS) for each in run.variants),
        workload=(),
        runner={},
    )
    # One transaction: a replay is quicker to repeat than to commit problem by problem.
    with Store(Path(out), create=True) as store, store.transaction(), ProgressBar(shown=progress) as bar:
        earlier, limits = store.runs(), Limits(fraction=limit.fraction)
        campaign = Campaign(space, LocalExecutor(runner), store, workload, limits, bar, definition)
        return to_results(campaign.run, run_campaign(campaign, earlier))


def _recording(path: Path, arch: str | None, ignore: Collection[str]) -> Results:
    recorded, *others = found = load_results(path, arch=arch, ignore=ignore)
    if others:
        held = ", ".join(f"{each.run.space} on {each.run.arch}" for each in found)
        several_archs = len({each.run.arch for each in found}) > 1
        fix = "Choose one with --arch" if several_archs else "Write one of them out with `results --csv`"
        raise AutotuneError(f"{path} holds several sets of timings ({held}). {fix}.")
    return recorded


class _RecordedDefinition:
    """The cells that exist are those recorded."""

    live = False

    def __init__(self, recorded: Results, runner: ReplayRunner) -> None:
        run, self._runner = recorded.run, runner
        # A few cells would not show where each variant can run, so that is settled from all, without times.
        blind = Results(run, recorded.samples.assign(time=1.0, status="ok"))
        coverage = infer_coverage(summarise(blind), {each.name for each in run.variants if not each.requires})
        self.patchy = coverage.sparse
        variants = [
            each
            if each.requires or self.patchy
            else replace(each, requires=coverage.regions.get(each.name, _ALWAYS))
            for each in run.variants
        ]
        setup = runner.setup
        self._run = replace(run, variants=tuple(variants), fingerprint=setup.fingerprint, notes=setup.notes)
        versions = {name: tool.version for name, tool in run.toolchain.items()}
        self._incumbent = run.incumbent and compile_expr(
            settle(run.incumbent, {**run.facts, **run.features}, versions), list(run.axes)
        )

    def suits_arch(self, variant: VariantSpec) -> bool:
        return True

    def admissible(self, variants: Sequence[VariantSpec], problem: Row) -> list[VariantSpec]:
        recorded = self._runner.recorded(problem)
        return [variant for variant in variants if variant.name in recorded]

    def incumbent(self, problem: Row) -> str | None:
        return self._incumbent(problem) if self._incumbent else None

    def source_hash(self, variant: VariantSpec) -> str:
        return ""

    def run(self, variants: Sequence[VariantSpec]) -> Run:
        return self._run
