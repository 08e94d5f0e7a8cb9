"""Time the problems that a table recorded again, and compare with the times that it has for them."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from autotune.errors import AutotuneError
from autotune.measure.contention import DISTURBED
from autotune.measure.rounds import Rounds
from autotune.results.model import Row
from autotune.runners.protocol import CellError, OutOfTimeError, Runner
from autotune.space.model import VariantSpec
from autotune.table import AxisValue, Lookup, Table
from autotune.table.values import axis_value

# A drift counts only if it shows in this many separate visits, so that one disturbed moment fails nothing.
_VISITS = 3


@dataclass(frozen=True)
class BoundaryProblem:
    problem: Row
    # The times that the fit saw, of its choice and of the fastest few variants.
    times: Mapping[str, float]
    # The fraction by which the ratio of the choice's time to its nearest rival's was uncertain.
    noise: float


@dataclass(frozen=True)
class Drift:
    """A problem on which the table's choice has fallen behind `rival`, or on which a variant now fails."""

    problem: Mapping[str, AxisValue]
    variant: str
    rival: str | None = None
    regret_then: float | None = None
    regret_now: float | None = None
    failure: str | None = None


@dataclass(frozen=True)
class Retiming:
    drifts: tuple[Drift, ...] = ()
    # Geometric mean of the choices' times now over their times then.
    time_ratio: float | None = None
    # For each problem that was not timed, the reason.
    skipped: Mapping[Row, str] = field(default_factory=dict)


class _DisturbedError(Exception):
    pass


def boundary_problems(table: Table, key: str = "sentinels") -> list[BoundaryProblem]:
    """Return the problems that the table recorded beside its thresholds, or under `axis_ends`."""
    try:
        found = [
            BoundaryProblem(
                tuple(
                    axis_value(a.name, a.kind, v) for a, v in zip(table.axes, each["problem"], strict=True)
                ),
                {name: float(time) for name, time in each["times"].items()},
                float(each.get("noise", 0)),
            )
            for each in table.provenance.get(key, ())
        ]
        if not all(time > 0 for each in found for time in each.times.values()):
            raise ValueError("a time is not positive")
    except (AttributeError, AutotuneError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise AutotuneError(f"the table's `{key}` are damaged. Fit it again.") from error
    return found


def retime(
    table: Table,
    runner: Runner,
    cells: Sequence[tuple[BoundaryProblem, Sequence[VariantSpec]]],
    tolerance: float,
    deadline: float,
) -> Retiming:
    """Time each boundary problem with the variants that can still run it, until the deadline."""
    rounds, lookup, drifts, ratios = Rounds(runner), Lookup(table), [], []
    skipped = {boundary.problem: "--budget ran out" for boundary, _ in cells}
    for boundary, variants in cells:
        chosen = lookup(*boundary.problem)
        if chosen is None or chosen not in {each.name for each in variants}:
            skipped[boundary.problem] = "their choice can no longer run"
            continue
        problem = dict(zip((axis.name for axis in table.axes), boundary.problem, strict=True))
        try:
            found, time = _retime_one(rounds, boundary, problem, chosen, variants, tolerance, deadline)
        except OutOfTimeError:
            break
        except _DisturbedError:
            skipped[boundary.problem] = "another process was using the card"
            continue
        skipped.pop(boundary.problem, None)
        drifts += found
        ratios += [time / boundary.times[chosen]] if time else []
    return Retiming(tuple(drifts), statistics.geometric_mean(ratios) if ratios else None, skipped)


def _retime_one(
    rounds: Rounds,
    boundary: BoundaryProblem,
    problem: Mapping[str, AxisValue],
    chosen: str,
    variants: Sequence[VariantSpec],
    tolerance: float,
    deadline: float,
) -> tuple[list[Drift], float | None]:
    """Return the regressions on one problem, and the time of the table's choice."""
    regret_then = boundary.times[chosen] / min(boundary.times.values())
    limit = regret_then * (1 + tolerance + boundary.noise)
    failures: dict[str, CellError] = {}
    behind: list[tuple[float, str]] = []
    for _ in range(_VISITS):
        samples = rounds.visit(boundary.problem, variants, {}, deadline, failures.__setitem__)
        if failures:
            return [
                Drift(problem, name, failure=f"{error.status.value}: {error.detail}")
                for name, error in failures.items()
            ], None
        if any(DISTURBED in each.flags for taken in samples.values() for each in taken):
            raise _DisturbedError
        times = {name: statistics.median(each.time for each in taken) for name, taken in samples.items()}
        rival = min(times, key=times.__getitem__)
        if times[chosen] <= times[rival] * limit or times[rival] <= 0:
            return [], times[chosen]
        behind.append((times[chosen] / times[rival], rival))
    regret_now, rival = min(behind)
    return [Drift(problem, chosen, rival, regret_then, regret_now)], times[chosen]
