"""Acquisition: which cells could change a decision, by the learner's model of the times so far."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr

from autotune.learn.data.columns import Array, to_columns
from autotune.learn.surrogate.time_model import fit_time_model
from autotune.results.frames import to_results
from autotune.results.model import Cell, Row
from autotune.search.state import SweepState, Visit

_POOL = 20_000
_FEWEST_EARLIER = 300
# A variant is hopeless where it is predicted to trail by this log time plus these standard deviations.
_MARGIN, _SIGMAS = 0.1, 2.0
# The share of problems on which hopeless variants are timed all the same, in case the model is wrong.
_AUDITED = 0.05
# A variant with fewer times than this is treated as unknown.
_FEWEST_TIMES = 4
_UNKNOWN_SPREAD = 0.5
# Problems are drawn in proportion to this power of their gain, since the top few would be all alike.
_GREED = 2.0
# Remoteness is the mean distance to this many measured problems. Another category counts as twice the size.
_NEIGHBOURS, _CATEGORY_APART = 3, math.log(2)


def visits_by_expected_gain(sweep: SweepState) -> Iterator[Visit]:
    """Return the unfinished problems, roughly by expected gain, each with its variants that could win."""
    rng = np.random.default_rng(sweep.cell_count)
    problems = [each for each in sweep.workload if sweep.missing(each)]
    problems = [problems[at] for at in rng.permutation(len(problems))[:_POOL]]
    if not problems:
        return iter(())
    slots = {variant.name: slot for slot, variant in enumerate(sweep.variants)}
    behind, spread, missing = _beliefs(sweep, problems, slots)
    spread *= _remoteness(sweep, problems)[:, None]

    leader = behind.argmin(axis=1)[:, None]
    sigma = np.hypot(spread, np.take_along_axis(spread, leader, axis=1)) + 1e-3
    gap = np.minimum(behind / sigma, 30)
    # The expected gain from swapping the leader for each rival where the rival proves faster.
    gain = sigma * (np.exp(-(gap**2) / 2) / math.sqrt(2 * math.pi) - gap * ndtr(-gap))
    rival = np.isfinite(behind) & (np.arange(len(slots)) != leader)
    gain = np.where(rival & (missing | np.take_along_axis(missing, leader, axis=1)), gain, 0).sum(axis=1)
    weights = np.array([sweep.workload[each] for each in problems])
    priority = _GREED * np.log(weights * gain + 1e-300) + rng.gumbel(size=len(problems))

    # One time alone says nothing of a ratio, so the runner-up is always wanted.
    wanted = (behind < _MARGIN + _SIGMAS * sigma) | (behind.argsort(axis=1).argsort(axis=1) < 2)
    wanted[rng.random(len(problems)) < (1 if sweep.definition.sparse else _AUDITED)] = True

    def visit(at: int) -> Visit:
        problem = problems[at]
        left, incumbent = sweep.missing(problem), sweep.definition.incumbent(problem)
        return problem, [e for e in left if wanted[at, slots[e.name]] or e.name == incumbent] or left

    return map(visit, np.argsort(-priority).tolist())


def _earlier(sweep: SweepState) -> dict[Row, Mapping[str, float]]:
    """Return the earlier results of some unmeasured problems, so few that measurements overrule them."""
    rows = [row for row in sweep.earlier if row not in sweep.log_times]
    some = np.random.default_rng(0).permutation(len(rows))[: max(_FEWEST_EARLIER, len(sweep.log_times))]
    return {rows[at]: sweep.earlier[rows[at]] for at in some}


def _remoteness(sweep: SweepState, problems: list[Row]) -> Array:
    """Return each problem's distance from measured ones, over the median. The model's spread ignores it."""
    measured = list(sweep.log_times)
    places = np.column_stack(
        [
            (column[:, None] == np.unique(column)) * _CATEGORY_APART / math.sqrt(2)
            if column.dtype.kind == "U"
            else np.arcsinh(column)
            for column in to_columns(sweep.run.axes, measured + problems).values()
        ]
    )
    nearest = range(1, min(_NEIGHBOURS, len(measured)) + 1)
    distance = KDTree(places[: len(measured)]).query(places[len(measured) :], list(nearest))[0].mean(axis=1)
    return np.minimum((distance + 0.05) / (np.median(distance) + 0.05), 3)


def _beliefs(sweep: SweepState, problems: list[Row], slots: dict[str, int]) -> tuple[Array, Array, Array]:
    """Return, for problems by variants, the log time behind the leader, its spread, and what is unmeasured.

    A variant that cannot run is infinitely far behind.
    """
    timed = [
        replace(sweep.cells[problem][name], times=(math.exp(log_time),))
        for problem, log_times in sweep.log_times.items()
        for name, log_time in log_times.items()
    ]
    guides = [
        Cell(problem, name, (math.exp(log_time),))
        for problem, log_times in _earlier(sweep).items()
        for name, log_time in log_times.items()
        if name in slots
    ]
    model = fit_time_model(to_results(sweep.run, timed + guides))
    prediction = model.predict(to_columns(sweep.run.axes, problems))
    order = [model.variants.index(name) for name in slots]
    mean, spread = prediction.log_time[:, order], prediction.spread[:, order]

    missing, measured = np.zeros(mean.shape, dtype=bool), np.full(mean.shape, np.nan)
    for at, problem in enumerate(problems):
        missing[at, [slots[each.name] for each in sweep.missing(problem)]] = True
        for name, log_time in sweep.log_times.get(problem, {}).items():
            measured[at, slots[name]] = log_time
    known = ~np.isnan(measured)
    level = np.where(known, measured - mean, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    mean = np.where(known, measured, np.where(missing, mean + level[:, None], np.inf))

    counts = np.bincount([slots[cell.variant] for cell in timed], minlength=len(slots))
    tries = np.bincount([slots[cell.variant] for cell in sweep.all_cells()], minlength=len(slots))
    unknown = missing & (counts < _FEWEST_TIMES)
    least = np.where(unknown, np.inf, mean).min(axis=1, keepdims=True)
    behind = mean - np.where(np.isfinite(least), least, 0)
    # An unknown variant may be level with the leader, less likely so with each of its failures.
    behind = np.where(unknown, np.minimum((tries - counts) / _FEWEST_TIMES * _UNKNOWN_SPREAD, 3), behind)
    return behind, np.where(unknown, _UNKNOWN_SPREAD, np.where(missing, spread, 0)), missing
