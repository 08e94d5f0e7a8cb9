"""`check`: whether a table is stale, and on its device whether it has regressed."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from autotune.arguments import checked
from autotune.checking import staleness
from autotune.checking.coverage import uncovered
from autotune.checking.drift import Drift, boundary_problems, retime
from autotune.devices.locking import DeviceBusyError
from autotune.errors import AutotuneError
from autotune.results.model import POOLED_MODEL, Row
from autotune.runners import open_runner, plugin_of, with_axes, with_builds, with_model
from autotune.runners.protocol import Runner
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.loading import built_in_spaces, load_space
from autotune.space.model import Space, VariantSpec
from autotune.space.toolchain import probe
from autotune.space.workload import with_operators
from autotune.sweep.budget import Budget
from autotune.table import Table, load_table

# `tune` puts a table in DIR/models/SPACE/, so the fourth folder above it is the one that holds DIR.
_FOLDERS_ABOVE = 4
# The share of the budget that is kept for stopping the workers.
_WINDING_UP = 0.05


@dataclass(frozen=True)
class Check:
    """What `check_table` found."""

    space_path: Path
    # A sentence for each thing that has changed since the table was measured.
    stale: tuple[str, ...]
    drifts: tuple[Drift, ...] = ()
    # How many of the problems beside the thresholds were timed again.
    retimed: int = 0
    # On all that were timed, the geometric mean of the choices' times now over their times then.
    time_ratio: float | None = None
    # A sentence for each thing that could not be checked.
    unchecked: tuple[str, ...] = ()
    # How many further problems, at the ends of the axes first, the rest of the budget was spent on.
    retimed_ends: int = 0

    @property
    def passed(self) -> bool:
        return not self.stale and not self.drifts


@checked
def check_table(
    table: Table | str | PathLike[str],
    space: str | PathLike[str] | None = None,
    *,
    device: str | None = None,
    budget: str = "60s",
    tolerance: float = 0.05,
    builds: Mapping[str, str | PathLike[str]] | None = None,
    model: str | PathLike[str] | None = None,
    operators: Sequence[str | PathLike[str]] = (),
) -> Check:
    """Compare a table with its space as that is now, and time its thresholds and its axes' ends again.

    By default the device is used if it is the card that was measured; "none" uses no device. `tolerance`
    is the fraction by which a problem's regret may grow. `builds`, `model` and `operators` are as in the
    sweep.
    """
    seconds = Budget.parse(budget).seconds
    if seconds == math.inf:
        raise AutotuneError(f"--budget {budget}: check takes a time, such as 60s.")
    if not 0 <= tolerance < math.inf:
        raise AutotuneError(f"--tolerance must be 0 or more, not {tolerance}.")
    deadline = time.monotonic() + seconds * (1 - _WINDING_UP)
    folders = [Path.cwd()]
    if not isinstance(table, Table):
        folders[:0] = Path(table).resolve().parents[:_FOLDERS_ABOVE]
        table = load_table(table)
    if not any(each.source_hash for each in table.variants):
        raise AutotuneError(
            "The table was fitted to imported or replayed timings, so it records no sources to compare. "
            "Import new timings, and score it on them with `autotune eval`."
        )
    loaded = with_operators(load_space(space or _find_space(table.space, folders)), operators)
    loaded = with_axes(loaded, [each.name for each in table.axes])
    if causes := staleness.changed_axes(table, loaded):
        return Check(loaded.path, tuple(causes), unchecked=("anything else, since the axes differ",))
    folders_by_label = {label: Path(each).expanduser() for label, each in (builds or {}).items()}
    try:
        loaded, _ = with_model(with_builds(loaded, folders_by_label), None if model is None else Path(model))
    except AutotuneError as error:
        # Whoever names a build, a model or a device wants it checked.
        if builds or model or device not in (None, "none"):
            raise
        return _check_space(table, staleness.without_builds(table, loaded), str(error).rstrip("."))

    # A table cannot tell the models of one type apart, so the first of them is timed.
    loaded = replace(loaded, axes=tuple(each for each in loaded.axes if each.name != POOLED_MODEL))
    runner, absence = _open_device(table, loaded, device)
    with closing(runner) if runner else nullcontext():
        return _check(table, loaded, runner, absence, tolerance, deadline)


def _check_space(table: Table, space: Space, absence: str) -> Check:
    """Compare only the space, which is all that can be done without running the tuned program."""
    causes = staleness.changed_space(table, space, staleness.current_variants(table, space))
    return Check(space.path, tuple(causes), unchecked=(f"the builds, toolchain and times: {absence}",))


def _find_space(name: str, folders: list[Path]) -> str | Path:
    for folder in folders:
        for path in (folder / f"{name}.toml", folder / "search_spaces" / f"{name}.toml"):
            if path.is_file():
                return path
    if name not in built_in_spaces():
        raise AutotuneError(
            f"The table is of the space {name!r}, which is not built in. Give its file with --space."
        )
    return name


def _open_device(table: Table, space: Space, device: str | None) -> tuple[Runner | None, str]:
    """Return a runner on the table's device, or None and the reason why there is none."""
    if device == "none":
        return None, "no device was asked for"
    if device is None and plugin_of(space).compiles_kernels:
        try:
            runner = open_runner(space, staleness.recorded_target(table).kind)
        except DeviceBusyError:
            raise
        except AutotuneError:
            return None, f"no {table.arch} device can be opened here (`autotune doctor` says why)"
    else:
        runner = open_runner(space, device)
    arch, card = runner.setup.arch, runner.setup.fingerprint.get("device")
    is_same_card = card == staleness.recorded(table, "fingerprint").get("device")
    # Earlier releases named a RADV card's arch after the card, and not after its chip.
    is_renamed = is_same_card and arch.startswith("vulkan-") and table.arch.startswith("vulkan-")
    # Only a card that the user names is held against the table.
    if is_renamed or (arch == table.arch and (device or is_same_card)):
        return runner, ""
    runner.close()
    if device:
        raise AutotuneError(
            f"--device {device} is a {arch}, and the table is for {table.arch}. Name another, or none."
        )
    return (
        None,
        f"{card} ({arch}) is not the device that was measured; --device names one to use all the same",
    )


def _check(
    table: Table, space: Space, runner: Runner | None, absence: str, tolerance: float, deadline: float
) -> Check:
    source_hash: Callable[[VariantSpec, Sequence[Row]], str]
    if runner:
        source_hash, setup = runner.source_hash, runner.setup
    elif hasher := plugin_of(space).hasher:
        source_hash = hasher(space, staleness.recorded_target(table))
        setup = staleness.setup_without_device(table, space)
    else:
        return _check_space(table, space, absence)
    variants = staleness.current_variants(table, space)
    beside, ends = boundary_problems(table), boundary_problems(table, "axis_ends")
    has_operators = any(entry.operators for entry in space.workload)
    skipped = {
        each.problem: "give their matrices with --operators"
        for each in (*beside, *ends)
        if has_operators and "operator" not in space.problem(each.problem)
    }
    measured = [each.problem for each in beside if each.problem not in skipped]
    stale = (
        *staleness.changed_space(table, space, variants),
        *staleness.changed_sources(table, space, source_hash, setup, measured),
        *staleness.changed_setup(table, space, setup, attached=runner is not None),
    )
    unchecked = []
    if "max_variants" in staleness.recorded(table, "options"):
        unchecked.append("whether a variant is new, since --max-variants left some out of the table")
    if runner is None:
        return Check(space.path, stale, unchecked=(*unchecked, f"the driver, compiler and times: {absence}"))
    if not beside:
        return Check(space.path, stale, unchecked=(*unchecked, "the times, since the table records none"))
    conditions = Conditions(space, arch_facts(table.arch), probe(space, runner.setup.versions))
    cells = [
        (each, [v for v in variants.values() if v.name in each.times and conditions.admits(v, each.problem)])
        for each in (*beside, *ends)
        if each.problem not in skipped
    ]
    timing = retime(table, runner, cells, tolerance, deadline)
    skipped |= timing.skipped
    unchecked += uncovered(table, beside, ends, skipped)
    retimed, retimed_ends = (sum(each.problem not in skipped for each in some) for some in (beside, ends))
    return Check(space.path, stale, timing.drifts, retimed, timing.time_ratio, tuple(unchecked), retimed_ends)
