"""Where each variant of imported data was measured, for variants whose `requires` is unknown."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from autotune.expr import Expr
from autotune.learn.data.columns import Array, Columns
from autotune.learn.data.conditions import all_of, among
from autotune.learn.data.measurements import Measurements

# A bound is kept only if scattered gaps would leave all that it excludes unmeasured less often than this.
_CHANCE = 1e-4


@dataclass(frozen=True)
class Coverage:
    """What the missing cells mean."""

    regions: dict[str, Expr]
    # Most cells are missing and no regions explain it, as in a library's own record of the kernels that
    # applied to each problem. A missing cell is then taken for a variant that the caller will not have.
    sparse: bool


def infer_coverage(measurements: Measurements, unknown: Collection[str]) -> Coverage:
    tried = measurements.timed | measurements.failed
    regions, cells, cells_inside, cells_in_all = {}, 0, 0, 0
    for slot, name in enumerate(measurements.variants):
        if name in unknown and tried[:, slot].any():
            region, inside = _region(measurements.problems, tried[:, slot])
            if region is not None:
                regions[name] = region
            cells += int(tried[:, slot].sum())
            cells_inside += inside
            cells_in_all += len(measurements)
    sparse = cells < 0.5 * cells_in_all and cells < 0.9 * cells_inside
    return Coverage({} if sparse else regions, sparse)


def _region(problems: Columns, tried: Array) -> tuple[Expr | None, int]:
    """Return the fewest bounds that describe the box around `tried`, and how many problems it holds."""
    bounds: dict[str, Array] = {}
    for name, column in problems.items():
        seen = column[tried]
        if column.dtype.kind == "U":
            values = np.unique(seen)
            bounds[among(name, values)] = np.isin(column, values)
        else:
            bounds[f"{name} >= {seen.min()}"] = column >= seen.min()
            bounds[f"{name} <= {seen.max()}"] = column <= seen.max()
    bounds = {text: keeps for text, keeps in bounds.items() if not keeps.all()}
    inside = np.ones(len(tried), dtype=bool)
    if not bounds:
        return None, len(tried)

    gap_rate = 1 - tried.sum() / np.logical_and.reduce(list(bounds.values())).sum()
    kept = set()
    while True:
        excluded = {text: np.count_nonzero(inside & ~keeps) for text, keeps in bounds.items()}
        text = max(excluded, key=excluded.__getitem__)
        if gap_rate ** excluded[text] > _CHANCE:
            return all_of(*(each for each in bounds if each in kept)), int(inside.sum())
        kept.add(text)
        inside &= bounds[text]
