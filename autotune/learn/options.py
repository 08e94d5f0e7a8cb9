"""What a caller can ask of a fit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from autotune.arguments import checked
from autotune.errors import AutotuneError
from autotune.table import Table


@checked
@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The options of `autotune fit`. Margins are fractions: 0.05 is 5%."""

    # None picks the size by validation.
    max_leaves: int | None = None
    max_variants: int | None = None
    # An expression that gives a variant's name, or an earlier table. None takes the run's incumbent.
    incumbent: str | Table | None = None
    # Leave the incumbent only for a win beyond this margin, and beyond noise.
    min_gain: float = 0.0
    # No measured problem may end more than this much slower than the incumbent.
    guard: float | None = None
    # The axes that the tree may test. Empty allows all.
    split_on: tuple[str, ...] = ()
    # Whether the tree may test products and remainders of sizes that the fit finds, if the space allows it.
    derived_features: bool = True
    # The axes that define a shape group. Empty takes the run's, or else the sizes other than the batch.
    group_by: tuple[str, ...] = ()
    # Conditions by variant, which hold in addition to any that the run records.
    requires: Mapping[str, str] = field(default_factory=dict)
    # What a size beyond the measured range gets. None is "incumbent" for a guarded tree, or else "nearest".
    outside: Literal["incumbent", "nearest"] | None = None
    # Below 1, the fit takes about this share of its time, with less search and less validation.
    effort: float = 1.0
    # With "time", a problem counts by its weight times its time. None is "count": by its weight alone.
    weigh: Literal["count", "time"] | None = None
    # None is "thresholds" if `along` is given, and otherwise the form that the space or the results declare.
    form: Literal["tree", "thresholds"] | None = None
    # The axis of a threshold table's thresholds. None takes the batch.
    along: str | None = None

    def __post_init__(self) -> None:
        if not 0 < self.effort <= 1:
            raise AutotuneError(f"--effort must be above 0 and at most 1, not {self.effort}.")
        for flag, count in (("--max-leaves", self.max_leaves), ("--max-variants", self.max_variants)):
            if count is not None and count < 1:
                raise AutotuneError(f"{flag} must be at least 1, not {count}.")
        for flag, margin in (("--min-gain", self.min_gain), ("--guard", self.guard)):
            if margin is not None and not (math.isfinite(margin) and 0 <= margin <= 1):
                raise AutotuneError(f"{flag} must be from 0% to 100% (a fraction from 0 to 1), not {margin}.")
        if self.form not in (None, "tree", "thresholds"):
            raise AutotuneError(f"--form must be tree or thresholds, not {self.form!r}.")
        if self.form == "tree" and self.along is not None:
            raise AutotuneError("--along is for --form thresholds.")
        if self.outside not in (None, "incumbent", "nearest"):
            raise AutotuneError(f"--outside must be incumbent or nearest, not {self.outside!r}.")
        if self.weigh not in (None, "count", "time"):
            raise AutotuneError(f"--weigh must be count or time, not {self.weigh!r}.")

    def as_json(self) -> dict[str, Any]:
        """Return the options that were given, less the incumbent, which the table itself holds."""
        given = {
            **vars(self),
            "incumbent": None,
            "min_gain": self.min_gain or None,
            "effort": self.effort if self.effort < 1 else None,
            "derived_features": None if self.derived_features else False,
            "split_on": list(self.split_on) or None,
            "group_by": list(self.group_by) or None,
            "requires": dict(sorted(self.requires.items())) or None,
        }
        return {name: value for name, value in given.items() if value is not None}
