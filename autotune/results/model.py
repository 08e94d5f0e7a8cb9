"""Measurements in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, TypeAlias

from autotune.expr import Expr, Value
from autotune.table import AxisKind, AxisValue, Tool, Variant

if TYPE_CHECKING:
    import pandas as pd

# One value for each axis, in the order of the axes.
Row: TypeAlias = tuple[AxisValue, ...]

# An optional column of `Results.samples`, which names the model that a row was timed on.
MODEL = "model"
# Beside it, the factor by which the measured time was multiplied to bring the models to one scale.
MODEL_SCALE = "model_scale"
# The column `model` as an axis of a store or a tidy CSV. It is no axis of the loaded results.
POOLED_MODEL = "pooled_model"


class Status(StrEnum):
    """How a cell ended. Only an `OK` cell has times."""

    OK = "ok"
    WRONG = "wrong"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    COMPILE_ERROR = "compile_error"
    OUT_OF_MEMORY = "out_of_memory"
    UNSUPPORTED = "unsupported"
    FAILED = "failed"


# The flag of a failure whose variant was also right on the same inputs. It bars the variant everywhere.
INTERMITTENT = "intermittent"


@dataclass(frozen=True)
class Cell:
    """One problem with one variant."""

    problem: Row
    variant: str
    times: tuple[float, ...] = ()
    status: Status = Status.OK
    # The cause of a failure.
    detail: str = ""
    # Warnings about the times, such as "throttled".
    flags: tuple[str, ...] = ()
    weight: float = 1.0
    # The device's clock at each of the times, or 0 where it is unknown. Empty if it was never read.
    clocks_mhz: tuple[float, ...] = ()


@dataclass(frozen=True)
class Run:
    """The space, device and software of a set of measurements. Imported data leaves most of it empty."""

    space: str
    arch: str
    axes: Mapping[str, AxisKind]
    # `requires` has the variant's parameters folded in. It is None where nothing is known.
    variants: tuple[Variant, ...]
    # "relative" times can be compared within a problem, and have no unit.
    unit: Literal["us", "relative"] = "us"
    features: Mapping[str, Expr] = field(default_factory=dict)
    incumbent: Expr | None = None
    # The axes that make a shape, which validation holds out. Empty leaves the choice to the learner.
    group_by: tuple[str, ...] = ()
    # Keyed as expressions read them: `arch.family`.
    facts: Mapping[str, Value] = field(default_factory=dict)
    toolchain: Mapping[str, Tool] = field(default_factory=dict)
    # Device, driver, compiler, libraries, timing mode and environment.
    fingerprint: Mapping[str, str] = field(default_factory=dict)
    # Sentences on where the data came from, which tables and exports repeat.
    notes: tuple[str, ...] = ()
    # Whether a fit may add features of its own.
    derived_features: bool = True
    # Whether second places are chosen for a caller that times the top two.
    top_two: bool = False
    # The bytes that a problem must move, and what a copy moved on the device when it was last swept.
    traffic: Expr | None = None
    copy_bytes_per_s: float | None = None
    # The form of table that a fit gives by default.
    form: Literal["tree", "thresholds"] = "tree"
    # How many problems the last sweep was asked for, of which a budget may have timed only some.
    workload_problems: int | None = field(default=None, compare=False)

    def expressions(self) -> list[Expr]:
        conditions = (each.requires for each in self.variants)
        return list(filter(None, (self.incumbent, self.traffic, *self.features.values(), *conditions)))


@dataclass(frozen=True, eq=False)
class Results:
    """The measurements of one space on one arch.

    `samples` has a row for each sample: the axes, then `variant`, `time` (in `run.unit`; lower is better),
    `weight` (of the problem), `status`, `detail` and `flags`. A failed cell has one row, whose time is NaN.
    Where several models fall on one problem, a column `model` names them. Their times are on one scale, but
    they are not repeats: variants are comparable only within a model. Dividing by the column `model_scale`
    gives the measured times.
    """

    run: Run
    samples: "pd.DataFrame"

    @property
    def has_times(self) -> bool:
        """Whether any sample has a valid time, which a fit needs."""
        return bool(self.samples["time"].between(0, float("inf"), inclusive="neither").any())

    def _repr_html_(self) -> str:
        from autotune.table.display import facts_html
        from autotune.table.values import listed

        run, samples = self.run, self.samples
        counts = {
            "axes": ", ".join(run.axes),
            "variants": listed([each.name for each in run.variants]),
            "samples": f"{samples['time'].count():,}",
            "failed cells": int((samples["status"] != Status.OK.value).sum()),
        }
        return facts_html(f"Results of {run.space} on {run.arch}", {**run.fingerprint, **counts})
