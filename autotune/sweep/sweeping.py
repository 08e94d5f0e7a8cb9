"""A whole sweep, from a space to a store."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.files import check_folder
from autotune.measure.contention import DISTURBED, PATIENCE_S, WAITING_SHARE
from autotune.measure.executor import Executor, LocalExecutor
from autotune.results.model import Cell, Results, Run, Status
from autotune.results.store import Store
from autotune.runners import open_runner, with_builds, with_model
from autotune.search.strategies import measure_all, measure_within_budget
from autotune.space.catalogue import arch_facts
from autotune.space.loading import load_space
from autotune.space.model import Space
from autotune.space.workload import Workload, chosen_workload, with_operators
from autotune.sweep.budget import Budget
from autotune.sweep.campaign import Campaign, Limits, Swept
from autotune.sweep.definition import SpaceDefinition
from autotune.sweep.progress import ProgressBar
from autotune.table.values import problem_text

_log = logging.getLogger(__name__)
# The share of a time budget that is kept for stopping the workers and reading the results back.
_WINDING_UP = 0.03
_FLAG_WARNINGS = {
    "faster_than_memory": "ran faster than memory could deliver their weights",
    "throttled": "were timed while the card was throttled, even when retaken",
    DISTURBED: "were timed while another process used the card; the same command takes them again",
    "capture_failed": "were timed with plain launches, because a graph capture failed on their problem",
}


@dataclass(frozen=True, kw_only=True)
class SweepOptions:
    """The options of `autotune sweep`."""

    # "cpu", "cuda:N", "hip:N", several with commas, or "all". By default the first GPU, or else the CPU.
    device: str | None = None
    # The address of a Dask scheduler, each of whose workers then drives one device.
    scheduler: str | None = None
    # "60s", "5m" or "10%".
    budget: str | None = None
    # A GGUF file, whose layers replace the space's types and shapes.
    model: str | PathLike[str] | None = None
    # Files or folders of matrices, which replace the space's operators.
    operators: Sequence[str | PathLike[str]] = ()
    # Values that replace the space's own, by axis.
    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # Folders of another program's builds, by label.
    builds: Mapping[str, str | PathLike[str]] = field(default_factory=dict)
    max_temp_c: float | None = None
    retry_failed: bool = False
    # How many configurations to try of each template that has `search`, stored trials included.
    trials: int = 0
    progress: bool = False

    def __post_init__(self) -> None:
        if self.scheduler is not None and not self.scheduler.strip():
            raise AutotuneError("--scheduler is empty. Give an address such as tcp://HOST:8786.")
        if self.trials < 0:
            raise AutotuneError(f"--trials must be 0 or more, not {self.trials}.")


def sweep(
    space: str | PathLike[str], out: str | PathLike[str], options: SweepOptions | None = None
) -> Results:
    """Measure a space into the store `out`, resuming if it exists, and give all of this device's results.

    Several cards must be of one kind.
    """
    started, one_kind = time.monotonic(), "Call sweep_fleet, which gives results for each."
    return run_sweep(load_space(space), Path(out), options or SweepOptions(), started, one_kind=one_kind)[0]


def sweep_fleet(
    space: str | PathLike[str], out: str | PathLike[str], options: SweepOptions | None = None
) -> list[Results]:
    """The same for cards of any kinds, with results for each kind. By default it uses every GPU."""
    started = time.monotonic()
    return run_sweep(load_space(space), Path(out), on_every_gpu(options), started)


def on_every_gpu(options: SweepOptions | None) -> SweepOptions:
    options = options or SweepOptions()
    return options if options.device or options.scheduler else replace(options, device="all")


def run_sweep(
    space: Space, out: Path, options: SweepOptions, started: float, *, one_kind: str | None = None
) -> list[Results]:
    with ExitStack() as cards:
        return [each.results for each in open_sweep(cards, space, out, options, started, one_kind=one_kind)]


def open_sweep(
    cards: ExitStack,
    space: Space,
    out: Path,
    options: SweepOptions,
    started: float,
    *,
    one_kind: str | None = None,
    extra_kind_s: float = 0,
    grace_s: float = 0,
) -> list[Swept]:
    """Sweep, and leave the cards and the store open until `cards` closes.

    `started` is when the budget's clock began, and `extra_kind_s` what each further kind of card costs it.
    With `one_kind`, several kinds are refused in those words.
    """
    budget = Budget.parse(options.budget)
    deadline = started + budget.seconds * (1 - _WINDING_UP)
    limits = Limits(deadline, budget.fraction, options.retry_failed, grace_s)
    space = with_builds(space, {label: Path(each).expanduser() for label, each in options.builds.items()})
    space = with_operators(space, options.operators)
    space, model = with_model(space, None if options.model is None else Path(options.model))
    workload_on = cache(lambda arch: chosen_workload(space, arch_facts(arch), model, options.values))
    patience_s = min(PATIENCE_S, WAITING_SHARE * budget.seconds)
    plan = _Plan(space, out, options, limits, workload_on, patience_s, cards)
    device = (options.device or "").strip().lower()
    with ProgressBar(shown=options.progress, deadline=limits.deadline) as bar:
        if options.scheduler is None and device != "all" and "," not in device:
            return [plan.on_one_device(bar)]
        return plan.on_a_fleet(bar, one_kind, extra_kind_s)


@dataclass(frozen=True)
class _Plan:
    space: Space
    out: Path
    options: SweepOptions
    limits: Limits
    workload_on: Callable[[str], Workload]
    patience_s: float
    cards: ExitStack

    def on_one_device(self, bar: ProgressBar) -> Swept:
        runner = self.cards.enter_context(closing(open_runner(self.space, self.options.device)))
        # Imported before measuring, so that the time it takes is inside the budget.
        from autotune.results.frames import to_results

        workload = self.workload_on(runner.setup.arch)
        runner.validate(list(workload))
        station = LocalExecutor(runner, self.options.max_temp_c, self.patience_s)
        store = self.cards.enter_context(Store(self.out, create=True))
        earlier = store.runs()
        campaign = Campaign(self.space, station, store, workload, self.limits, bar)
        cells = run_campaign(campaign, earlier, self.options.trials)
        return Swept(campaign, to_results(campaign.run, cells))

    def on_a_fleet(self, bar: ProgressBar, one_kind: str | None, extra_kind_s: float) -> list[Swept]:
        from autotune.measure.distributed.choosing import open_seats
        from autotune.measure.distributed.muster import Mission, Muster, Opened
        from autotune.measure.distributed.service import Order

        def lead(team: Executor, opened: Opened, kinds: int) -> Swept:
            from autotune.results.frames import to_results

            space, workload, card = self.space, opened.workload, opened.run.fingerprint.get("device")
            limits = replace(self.limits, deadline=self.limits.deadline - extra_kind_s * (kinds - 1))
            definition = SpaceDefinition(space, team, list(workload), opened.toolchain, opened.run.variants)
            part = bar.labelled(f"{opened.kind}: " if kinds > 1 else "")
            store = stores.enter_context(Store(self.out, create=True))
            earlier = {at: run for at, run in store.runs().items() if run.fingerprint.get("device") == card}
            campaign = Campaign(space, team, store, workload, limits, part, definition)
            cells = run_campaign(campaign, earlier, self.options.trials)
            return Swept(campaign, to_results(campaign.run, cells))

        # Before any wait for workers.
        check_folder(self.out.parent)
        order = Order.of(self.space, self.options.max_temp_c, self.patience_s)
        # Closed last, when the threads that write to them have ended.
        stores = self.cards.enter_context(ExitStack())
        seats = self.cards.enter_context(closing(open_seats(self.options.device, self.options.scheduler)))
        mission = Mission(order, self.workload_on, lead, self.limits.deadline, one_kind)
        return self.cards.enter_context(Muster(seats, mission).sweep())


def run_campaign(campaign: Campaign, earlier: Mapping[int, Run], trials: int = 0) -> list[Cell]:
    """Search and measure, and give the run's cells. `earlier` are the runs that the store had before."""
    _announce(campaign, earlier)
    if trials:
        from autotune.search.parameters.search import search_parameters

        search_parameters(campaign, trials)
    limits = campaign.limits
    (measure_within_budget if limits.deadline < math.inf or limits.fraction < 1 else measure_all)(campaign)
    campaign.settle()
    cells = campaign.store.cells(campaign.run_id)
    _warn_of_trouble(campaign.space, cells, campaign.bar.label)
    return cells


def _announce(campaign: Campaign, earlier: Mapping[int, Run]) -> None:
    run = campaign.run
    related = [each for each in earlier.values() if (each.space, each.arch) == (run.space, run.arch)]
    if related and campaign.run_id not in earlier:
        old, new = related[-1].fingerprint, run.fingerprint
        changes = [
            f"{key} was {old.get(key)}" for key in sorted({*old, *new}) if old.get(key) != new.get(key)
        ]
        _log.warning(
            "Starting a new run, and keeping the old one: %s.", "; ".join(changes) or "the axes changed"
        )
    stored = f", {campaign.cell_count:,} already in the store" if campaign.cell_count else ""
    _log.info(
        "%s on %s (%s): %s problems, %d variants, %s cells%s.",
        *(
            run.space,
            "recorded timings" if "replay" in run.fingerprint else run.fingerprint.get("device", "?"),
            run.arch,
            f"{len(campaign.workload):,}",
        ),
        *(len(campaign.variants), f"{campaign.total_cells:,}", stored),
    )


def _warn_of_trouble(space: Space, cells: Sequence[Cell], label: str) -> None:
    failed: dict[tuple[str, Status], list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.status != Status.OK:
            failed[cell.variant, cell.status].append(cell)
    for (variant, status), (first, *others) in failed.items():
        problem = problem_text(space.problem(first.problem))
        lines = first.detail.splitlines() or [""]
        cause = next((line for line in lines if "error" in line.lower()), lines[0])
        more = f" and {len(others)} more" if others else ""
        _log.warning("%s%s: %s at %s%s: %s", label, variant, status.value, problem, more, cause)
    for flag, meaning in _FLAG_WARNINGS.items():
        if count := sum(flag in cell.flags for cell in cells):
            _log.warning("%s%d cells %s (flag %s).", label, count, meaning, flag)
    if count := sum("retaken" in cell.flags for cell in cells):
        _log.info(
            "%s%d cells were taken again, as the card was throttled or in use (flag retaken).", label, count
        )
