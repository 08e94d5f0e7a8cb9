"""The budgeted search, with recorded timings as the device."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from autotune.arguments import checked
from autotune.errors import AutotuneError
from autotune.expr import parse
from autotune.learn.data.measurements import summarise
from autotune.learn.data.regions import infer_coverage
from autotune.measure.definition import SpaceDefinition
from autotune.measure.executor import LocalExecutor
from autotune.results.frames import to_cells
from autotune.results.loading import load_results
from autotune.results.model import Results, Row, Run
from autotune.results.store import Store
from autotune.runners.replay import ReplayRunner, replaying
from autotune.search.earlier import load_earlier
from autotune.search.state import Limits
from autotune.space.model import AxisSpec, Space, VariantSpec
from autotune.sweep.budget import Budget
from autotune.sweep.campaign import Campaign
from autotune.sweep.progress import ProgressBar
from autotune.sweep.sweeping import run_campaign
from autotune.table.parameters import are_configurations

_ALWAYS = parse("True")


@checked
def replay(
    timings: str | PathLike[str],
    out: str | PathLike[str],
    *,
    budget: str | None = None,
    arch: str | None = None,
    ignore: Collection[str] = (),
    params: Collection[str] = (),
    start_from: str | PathLike[str] | None = None,
    progress: bool = False,
) -> Results:
    """Search a tidy CSV or a store as a sweep searches a device, and store the cells that it asks for.

    `budget` is a share such as "10%". `arch`, `ignore` and `params` are as for `load_results`, and
    `start_from` as for `SweepOptions`.
    """
    limit, path = Budget.parse(budget), Path(timings)
    if limit.seconds != Budget().seconds:
        raise AutotuneError(f"--budget {budget}: a replay times nothing, so give a share such as 10%.")
    recorded = _recording(path, arch, ignore, params)
    if Path(out).exists() and path.samefile(out):
        raise AutotuneError(f"--out {out} is the file being replayed. Name a new store.")
    run, cells = recorded.run, to_cells(recorded)
    runner = replaying(run, cells)

    workload: dict[Row, float] = {}
    for cell in sorted(cells, key=lambda each: each.problem):
        # A problem of weight zero must still be reachable.
        workload[cell.problem] = max(cell.weight, workload.get(cell.problem, 1e-12))
    sizes = [len(runner.recorded(problem)) for problem in workload]
    allowed = limit.cells(sum(sizes))
    searched = are_configurations([each.params for each in run.variants], sum(sizes) / len(sizes))
    if allowed < (2 if searched else min((each for each in sizes if each > 1), default=1)):
        raise AutotuneError(
            f"--budget {budget} is {allowed} of the {sum(sizes):,} cells in {path}, too few for one problem. "
            "Give a larger share."
        )
    space = Space(
        name=run.space,
        path=path,
        axes=tuple(AxisSpec(name, kind) for name, kind in run.axes.items()),
        templates=(),
        variants=tuple(VariantSpec(each.name, each.params, _ALWAYS) for each in run.variants),
        workload=(),
        runner={},
        features=run.features,
        incumbent=run.incumbent,
    )
    executor, guides = LocalExecutor(runner), load_earlier(start_from, space)
    definition = _RecordedDefinition(space, executor, recorded, runner)
    # One transaction: a replay is quicker to repeat than to commit problem by problem.
    with Store(Path(out), create=True) as store, store.transaction(), ProgressBar(shown=progress) as bar:
        earlier, limits = store.runs(), Limits(fraction=limit.fraction)
        campaign = Campaign(space, executor, store, workload, limits, definition, bar)
        return run_campaign(campaign, earlier, guides=guides)


def _recording(path: Path, arch: str | None, ignore: Collection[str], params: Collection[str]) -> Results:
    recorded, *others = found = load_results(path, arch=arch, ignore=ignore, params=params)
    if others:
        held = ", ".join(f"{each.run.space} on {each.run.arch}" for each in found)
        several_archs = len({each.run.arch for each in found}) > 1
        fix = "Choose one with --arch" if several_archs else "Write one of them out with `results --csv`"
        raise AutotuneError(f"{path} holds several sets of timings ({held}). {fix}.")
    return recorded


class _RecordedDefinition(SpaceDefinition):
    """The definition of a replay, in which the cells that exist are the recorded ones."""

    def __init__(
        self, space: Space, executor: LocalExecutor, recorded: Results, runner: ReplayRunner
    ) -> None:
        run, self._runner = recorded.run, runner
        # A few cells would not show where each variant can run, so infer it from all, without their times.
        blind = Results(run, recorded.samples.assign(time=1.0, status="ok"))
        cells = summarise(blind)
        coverage = infer_coverage(cells, {each.name for each in run.variants if not each.requires})
        self.sparse = coverage.sparse
        variants = [
            each
            if each.requires or self.sparse
            else replace(each, requires=coverage.regions.get(each.name, _ALWAYS))
            for each in run.variants
        ]
        setup = executor.setup
        self._run = replace(run, variants=tuple(variants), fingerprint=setup.fingerprint, notes=setup.notes)
        self._run = replace(self._run, workload_problems=run.workload_problems or len(cells))
        super().__init__(space, executor, [], run.toolchain, variants)

    def admissible(self, variants: Sequence[VariantSpec], problem: Row) -> list[VariantSpec]:
        recorded = self._runner.recorded(problem)
        return [variant for variant in variants if variant.name in recorded]

    def condition_of(self, variant: VariantSpec) -> str:
        return variant.name

    def always_listed(self, variants: Sequence[VariantSpec]) -> Sequence[VariantSpec]:
        return variants

    def run(self, variants: Sequence[VariantSpec]) -> Run:
        return self._run
