"""The places at which a size can be cut, and the features that may serve as the further cut."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from autotune.expr import Expr, fold, parse
from autotune.learn.data.columns import Array, Columns, evaluate_columns
from autotune.learn.options import FitOptions
from autotune.learn.tree.rounding import digits, roundest
from autotune.table import Table

# With more sizes than this, their products are too many to try.
_MOST_MULTIPLIED = 6


@dataclass(frozen=True, eq=False)
class Levels:
    """The distinct values of a size, in order. `thresholds[i]` lies between levels i and i + 1."""

    # The level of each problem.
    codes: Array
    thresholds: list[int | float]

    @classmethod
    def of(cls, column: Array, most: int) -> "Levels":
        """Return a level for each value, or for each run of neighbouring values if there are over `most`."""
        values = np.unique(column.astype(np.int64) if column.dtype == bool else column)
        starts = np.unique(np.linspace(0, len(values), min(len(values), most) + 1)[1:-1].round().astype(int))
        thresholds = [roundest(values[each - 1].item(), values[each].item()) for each in starts]
        return cls(np.searchsorted(values[starts], column, side="right"), thresholds)

    def __len__(self) -> int:
        return len(self.thresholds) + 1

    def lengths(self) -> Array:
        """Return the bits that it takes to write each threshold, so that round ones can be preferred."""
        return np.array([digits(each) for each in self.thresholds], dtype=float)


def cut_features(table: Table, problems: Columns, options: FitOptions) -> dict[str, tuple[Expr, Array]]:
    """Return each feature that may be cut, with its values: the other sizes, and what is made of them."""
    allowed = [name for name in options.split_on or problems if name != options.along]
    sizes = [name for name in allowed if problems[name].dtype.kind != "U" and np.ptp(problems[name]) > 0]
    features: dict[str, Expr] = {**{name: parse(name) for name in sizes}, **table.features}
    if options.derived_features and len(sizes) <= _MOST_MULTIPLIED:
        products = {f"{a}_x_{b}": parse(f"{a} * {b}") for a, b in combinations(sizes, 2)}
        features |= {name: each for name, each in products.items() if name not in {*features, *problems}}
    written_out = {name: fold(each, {**table.facts, **table.features}) for name, each in features.items()}
    return {
        name: (features[name], evaluate_columns(each, problems))
        for name, each in written_out.items()
        if each.names and each.names <= set(allowed)
    }
