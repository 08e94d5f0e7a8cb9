"""Fitting a table to results."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from autotune.errors import AutotuneError
from autotune.expr import Expr
from autotune.learn.data.base_table import base_table
from autotune.learn.data.choices import nameable
from autotune.learn.data.measurements import Measurements, summarise
from autotune.learn.data.shape_groups import shape_axes, shape_groups, subsample
from autotune.learn.evaluation.boundaries import boundary_problems
from autotune.learn.evaluation.confirmation import Confirmation
from autotune.learn.evaluation.model import Evaluation
from autotune.learn.evaluation.scoring import pick, report_dropped, score
from autotune.learn.options import FitOptions
from autotune.learn.progress import Progress
from autotune.learn.selection import select_tree
from autotune.learn.tree.objective import Objective
from autotune.learn.tree.portfolio import with_best_variants
from autotune.results.comparison import before_and_after
from autotune.results.model import Results
from autotune.table import Table

# Beyond this, more problems of the same shapes add time and little else.
_MOST_FITTED = 200_000
# Beyond this, comparing problem by problem costs more than the fit.
_MOST_COMPARED = 20_000


@dataclass(frozen=True)
class Fit:
    """A table, and the evidence for it."""

    table: Table
    # Scored on shape groups that were held out if `held_out`, and otherwise the same as `in_sample`.
    evaluation: Evaluation
    held_out: bool
    # The table itself on all the measurements.
    in_sample: Evaluation
    group_by: tuple[str, ...]
    # The number of shape groups.
    families: int
    # Geometric mean regret by the most leaves allowed, measured like `evaluation`.
    size_curve: Mapping[int, float]
    # Variants that have a time and are the fastest on no problem.
    never_win: tuple[str, ...]
    # Variants that have no time at all.
    untimed: tuple[str, ...]
    # Variants that `max_variants` removed.
    left_out: tuple[str, ...]
    # Where each variant without a `requires` was measured, and where each one that failed is still used.
    regions: Mapping[str, Expr]
    clear_of_failures: Mapping[str, Expr]
    # The results are sparse: most cells are missing, and are read as variants that do not apply there.
    patchy: bool
    # Only from a `tune` with a budget.
    confirmation: Confirmation | None = None
    # The variants that do not differ beyond noise, if that is why the table has one leaf.
    tied: tuple[str, ...] = ()
    # Why the size is not the one at which `size_curve` is lowest. It is empty if it is.
    size_reason: str = ""

    def _repr_html_(self) -> str:
        basis = "Held out" if self.held_out else "In-sample"
        return self.table._repr_html_() + self.evaluation._repr_html_(basis)


def fit(results: Results, options: FitOptions = FitOptions()) -> Fit:  # noqa: B008 (it is frozen)
    """Learn a table. The same results and options give the same table, whatever the order of the samples."""
    # A sum spread over threads depends on how many there are.
    with threadpool_limits(1):
        return _fit(results, options)


def _fit(results: Results, options: FitOptions) -> Fit:
    run, measurements = results.run, summarise(results)
    report_dropped(measurements)
    options = replace(options, derived_features=options.derived_features and run.derived_features)
    if not measurements.timed.any():
        raise AutotuneError(f"The results for {run.arch} hold no valid time, so there is nothing to fit.")
    progress = Progress(len(measurements), len(measurements.variants))
    base = with_best_variants(base_table(run, measurements, options), measurements, options)
    objective = Objective(base, options)
    # Failures are already in the variants' conditions, so problems without a time can go.
    timed = measurements.subset(np.asarray(measurements.timed.any(axis=1)))
    group_by = options.group_by or run.group_by or shape_axes(timed.problems)
    group = shape_groups(timed.problems, group_by) if group_by else np.zeros(len(timed), dtype=np.int64)
    count = int(group.max()) + 1
    # A guard must hold on every problem, so a guarded fit is never subsampled.
    if len(timed) > _MOST_FITTED and options.guard is None:
        rows, stands_for = subsample(group, _MOST_FITTED)
        weight = timed.weight[rows] * stands_for
        timed, group = replace(timed.subset(rows), weight=weight / weight.mean()), group[rows]
    selection = select_tree(objective, timed, group, progress)
    table = selection.table
    # A variant that was left out stays listed only to keep the incumbent from returning it.
    unbuilt = set(base.left_out) - set(nameable(table.incumbent))
    table = replace(table, variants=tuple(each for each in table.variants if each.name not in unbuilt))

    evaluation = in_sample = score(run.arch, measurements, pick(table, measurements))
    if selection.held_out:
        evaluation = score(run.arch, *selection.held_out)
    curve, held_out = selection.curve or {1: in_sample.regret.geomean}, selection.held_out is not None
    provenance = _provenance(results, options, table, measurements, evaluation, curve, held_out=held_out)
    names, has_time = np.array(measurements.variants), measurements.timed.any(axis=0)
    wins = (measurements.log_regret == 0).any(axis=0)
    return Fit(
        table=replace(table, provenance=provenance),
        evaluation=evaluation,
        held_out=held_out,
        in_sample=in_sample,
        group_by=group_by,
        families=count,
        size_curve=curve,
        never_win=tuple(names[has_time & ~wins].tolist()),
        untimed=tuple(names[~has_time].tolist()),
        left_out=base.left_out,
        regions=base.regions,
        clear_of_failures=base.clear_of_failures,
        patchy=base.sparse,
        tied=selection.tied,
        size_reason=selection.size_reason,
    )


def _provenance(
    results: Results,
    options: FitOptions,
    table: Table,
    measurements: Measurements,
    evaluation: Evaluation,
    curve: Mapping[int, float],
    *,
    held_out: bool,
) -> dict[str, Any]:
    fingerprint, gain = results.run.fingerprint, evaluation.gain_over_incumbent
    return {
        **({"device": fingerprint["device"]} if "device" in fingerprint else {}),
        "fingerprint": dict(sorted(fingerprint.items())),
        "notes": list(results.run.notes),
        "problems": len(measurements),
        "samples": measurements.samples,
        "options": options.as_json(),
        "regret": {name: round(each, 6) for name, each in asdict(evaluation.regret).items()}
        | {"held_out": held_out},
        "gain_over_incumbent": gain and round(gain, 6),
        "size_curve": [[leaves, round(regret, 6)] for leaves, regret in curve.items()],
        "sentinels": boundary_problems(table, measurements),
        "before_and_after": before_and_after(table, results) if len(measurements) <= _MOST_COMPARED else None,
    }
