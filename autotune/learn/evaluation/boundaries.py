"""The measured problems that `autotune check` times again: beside each test, and at the ends of each axis."""

import itertools
from typing import Any

import numpy as np

from autotune.learn.data.choices import at, descend, feature_values
from autotune.learn.data.columns import Array, Columns, group_ids
from autotune.learn.data.measurements import Measurements
from autotune.learn.evaluation.scoring import pick
from autotune.table import Node, Split, Table

# The fastest variants whose times are kept, besides the table's choice.
_RIVALS = 4
# The most problems to record besides those at the tests, and the most to choose them from.
_MOST_SPARE, _MOST_CANDIDATES = 128, 3_000


def recorded_problems(table: Table, measurements: Measurements) -> dict[str, list[dict[str, Any]]]:
    """Return `sentinels` and `axis_ends` for the table's provenance, each with the most telling first.

    Imported timings cannot be repeated, and have none.
    """
    if not any(each.source_hash for each in table.variants):
        return {"sentinels": []}
    chosen = pick(table, measurements).first
    timed = ~np.isnan(at(measurements.log_time, chosen))
    beside = dict.fromkeys(
        _nearest(table, parent, measurements.problems, side[timed[side]])
        for _, side, parent in descend(table, measurements.problems)
        if timed[side].any()
    )
    ends = _axis_ends(measurements.problems, chosen, np.flatnonzero(timed), list(beside))
    return {
        key: [_record(table, measurements, row, chosen[row]) for row in rows]
        for key, rows in (("sentinels", beside), ("axis_ends", ends))
    }


def _record(table: Table, measurements: Measurements, row: int, chosen: int) -> dict[str, Any]:
    log_time = measurements.log_time[row]
    fastest = np.argsort(log_time, kind="stable")[: min(_RIVALS, measurements.timed[row].sum())]
    rival = next((slot for slot in fastest if slot != chosen), chosen)
    return {
        "problem": [measurements.problems[axis.name][row].item() for axis in table.axes],
        "times": {
            measurements.variants[slot]: float(f"{np.exp(log_time[slot]):.5g}")
            for slot in sorted({*fastest, chosen})
        },
        "noise": round(float(np.expm1(np.hypot(*measurements.noise[row, [chosen, rival]]))), 4),
    }


def _axis_ends(problems: Columns, chosen: Array, rows: Array, taken: list[int]) -> list[int]:
    """Order the `rows` that are not `taken` so that the first few cover the most, as a covering array does.

    First comes each end of each axis, then each end with each choice and each end of another axis, and then
    the values in between. Every value of a category is an end.
    """
    if not problems or not len(rows):
        return []
    # For each axis, the rank of each problem's value, and whether that value is an end.
    axes = []
    for column in problems.values():
        code = group_ids([column], len(column))
        axes.append((code, np.isin(code, [code[rows].min(), code[rows].max()]) | (column.dtype.kind == "U")))
    if len(rows) > _MOST_CANDIDATES:
        rows = np.random.default_rng(0).permutation(rows)
        rows = rows[np.argsort(-sum(is_end[rows].astype(int) for _, is_end in axes), kind="stable")]
        one_of_each = [rows[np.unique(code[rows], return_index=True)[1][[0, -1]]] for code, _ in axes]
        one_of_each += [
            rows[np.unique(each[rows], return_index=True)[1]] for each in _labels(problems, chosen)
        ]
        rows = np.unique(np.concatenate([rows[:_MOST_CANDIDATES], *one_of_each, np.array(taken, dtype=int)]))

    # A goal is a value or a pair of values. Each candidate meets one goal of each kind, which has a worth.
    kinds = [([code], np.where(is_end, 1e6, 10.0)) for code, is_end in axes]
    kinds += [([code, chosen], np.where(is_end, 1e3, 1.0)) for code, is_end in axes]
    kinds += [
        ([a, b], np.where(a_ends & b_ends, 1e3, 1.0 + a_ends + b_ends))
        for (a, a_ends), (b, b_ends) in itertools.combinations(axes, 2)
    ]
    goals = np.array([group_ids((each[rows] for each in codes), len(rows)) for codes, _ in kinds])
    worth = np.array([each[rows] for _, each in kinds])
    # Of problems that add no new goal, the corners come first.
    score, found = np.mean([is_end[rows] for _, is_end in axes], axis=0) / 2, []
    for step in range(min(len(rows), len(taken) + _MOST_SPARE)):
        if step < len(taken):
            best = int(np.searchsorted(rows, taken[step]))
        else:
            best = int((score + worth.sum(axis=0)).argmax())
            found.append(int(rows[best]))
        worth[goals == goals[:, [best]]], score[best] = 0, -np.inf
    return found


def _labels(problems: Columns, chosen: Array) -> list[Array]:
    return [chosen, *(column for column in problems.values() if column.dtype.kind == "U")]


def _nearest(table: Table, parent: Node | None, problems: Columns, rows: Array) -> int:
    """Return the row nearest to the parent's threshold. Break a tie with the median size."""
    if isinstance(parent, Split):
        distance = np.abs(feature_values(table, parent.feature, problems)[rows] - float(parent.threshold))
        rows = rows[distance == distance.min()]
    return int(rows[len(rows) // 2])
