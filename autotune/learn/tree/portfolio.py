"""Choosing which variants to build at all."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autotune.errors import AutotuneError
from autotune.expr import parse
from autotune.learn.data.base_table import BaseTable
from autotune.learn.data.choices import NO_CHOICE, Chooser
from autotune.learn.data.columns import Array
from autotune.learn.data.measurements import Measurements
from autotune.learn.options import FitOptions
from autotune.learn.tree.objective import Costs, Objective

# What it costs, in log time, to leave a problem with no variant at all.
UNCOVERED = 20.0
# Every subset is tried while subsets times problems stays under this.
_MOST_EXHAUSTIVE = 2e7
# After a search, a tree chooses among the variants of least mean loss, and those that add most to them.
_GENERALISTS, _SPECIALISTS = 4, 20


def with_best_variants(base: BaseTable, measurements: Measurements, options: FitOptions) -> BaseTable:
    """Return the base table with all but the best `max_variants` variants ruled out."""
    table, names, most = base.table, measurements.variants, options.max_variants
    if most is None or most >= len(names):
        return base
    needed: list[int] = []
    if options.guard is not None:
        chosen = Chooser(table, measurements.problems, names).incumbent()
        needed = np.unique(chosen[chosen != NO_CHOICE]).tolist()
    if len(needed) > most:
        raise AutotuneError(
            f"--max-variants {most}: a guard needs the {len(needed)} variants that the incumbent uses "
            f"({', '.join(names[slot] for slot in needed)}). Allow that many, or fit without --guard."
        )
    loss = Objective(base, options).without_incumbent().measured(measurements).loss[:, :-1]
    loss = np.where(np.isnan(loss), UNCOVERED * (measurements.weight[:, None].astype(np.float32) + 1), loss)
    kept = best_subset(loss, most, needed)
    never = parse("False")
    variants = [
        each if slot in kept else replace(each, requires=never) for slot, each in enumerate(table.variants)
    ]
    left_out = tuple(name for slot, name in enumerate(names) if slot not in kept)
    return replace(base, table=replace(table, variants=tuple(variants)), left_out=left_out)


def narrowed(costs: Costs) -> Costs:
    """Return the costs of a few variants that complement each other, which makes the tree search quick."""
    loss = np.nan_to_num(costs.loss[:, :-1], nan=UNCOVERED)
    if loss.shape[1] <= _SPECIALISTS + _GENERALISTS:
        return costs
    others = np.ones(costs.loss.shape[1], dtype=bool)
    generalists = np.argsort(loss.sum(axis=0), kind="stable")[:_GENERALISTS].tolist()
    others[[-1, *best_subset(loss, _SPECIALISTS + _GENERALISTS, generalists)]] = False
    served = ~np.isnan(costs.loss[:, ~others]).all(axis=1, keepdims=True)
    return replace(costs, loss=np.where(served & others, np.nan, costs.loss))


def best_subset(loss: Array, size: int, needed: Sequence[int] = ()) -> list[int]:
    """Return the `size` columns, including `needed`, whose row minima have the least sum."""
    free = [slot for slot in range(loss.shape[1]) if slot not in needed]
    count = size - len(needed)

    def total(extra: Sequence[int]) -> float:
        return float(loss[:, [*needed, *extra]].min(axis=1).sum(dtype=np.float64))

    if math.comb(len(free), count) * max(len(loss), 1000) <= _MOST_EXHAUSTIVE:
        return [*needed, *min(itertools.combinations(free, count), key=total)]

    def completed(extra: list[int]) -> list[int]:
        now = loss[:, [*needed, *extra]].min(axis=1, initial=np.inf)
        totals = np.minimum(loss, now[:, None]).sum(axis=0, dtype=np.float64)
        return [*extra, min((slot for slot in free if slot not in extra), key=totals.__getitem__)]

    chosen: list[int] = []
    while len(chosen) < count:
        chosen = completed(chosen)
    # Exchange each in turn, until a whole round changes nothing.
    unchanged = 0
    while unchanged < count:
        trial = completed(chosen[1:])
        chosen, unchanged = (
            (trial, 0) if total(trial) < total(chosen) else ([*chosen[1:], chosen[0]], unchanged + 1)
        )
    return [*needed, *chosen]
