"""Fitting a table to results."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from autotune.errors import AutotuneError
from autotune.expr import Expr
from autotune.learn.data.base_table import base_table
from autotune.learn.data.choices import at, nameable
from autotune.learn.data.measurements import Measurements, summarise
from autotune.learn.data.shape_groups import shape_axes, shape_groups, subsample
from autotune.learn.evaluation.boundaries import boundary_problems
from autotune.learn.evaluation.confirmation import Confirmation
from autotune.learn.evaluation.model import Evaluation
from autotune.learn.evaluation.scoring import Picks, pick, regret_of, report_dropped, score
from autotune.learn.evaluation.validation import cross_validate, folds_scored, smallest_good_size
from autotune.learn.options import FitOptions
from autotune.learn.tree.learner import Learner, Method
from autotune.learn.tree.objective import Objective
from autotune.learn.tree.portfolio import with_best_variants
from autotune.results.comparison import before_and_after
from autotune.results.model import Results
from autotune.table import Table

_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
# Under this effort, trees are kept small.
_LOW_EFFORT = 0.1
_LOW_EFFORT_LEAVES = 16
# The fewest (shape groups, problems) needed to cross-validate, and to fit a time model.
_FEWEST_TO_VALIDATE = (10, 30)
_FEWEST_TO_MODEL = (3, 60)
# With this many shape groups, measured and augmented problems weigh the same.
_EVEN_GROUPS = 4_000
_MOST_MODELLED = 0.85
# A tree this small that is right on this many problems a leaf has found the rule, and needs no model.
_PLAIN_RULE = (8, 25)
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
    method = _method(objective, timed, count)

    most = options.max_leaves or (32 if not method.validated else 64 if count < 500 else 256)
    if options.effort < _LOW_EFFORT and not options.max_leaves:
        most = _LOW_EFFORT_LEAVES
    # The sizes in between the powers of two are only worth their time if one may be picked.
    steps = (
        _SIZES
        if options.effort >= _LOW_EFFORT and not options.max_leaves
        else [2**each for each in range(12)]
    )
    sizes = [*(size for size in steps if size < most), most]
    if method.validated:
        held_out = cross_validate(objective, timed, method, group, sizes)
        size = options.max_leaves or smallest_good_size(objective, held_out)
        curve = {each: _geomean(held_out.measurements, picks) for each, picks in held_out.picks.items()}
        learner = Learner(objective, timed, method)
        *_, tree = learner.trees([each for each in sizes if each <= size])
    else:
        learner, size, curve = Learner(objective, timed, method), most, {}
        for tree in dict.fromkeys(learner.trees(sizes)):
            curve[len(tree.leaves())] = _geomean(timed, pick(learner.table(tree, len(tree.leaves())), timed))
    # Under a guard, a harder search finds the gaps between the modelled problems and no real gain.
    table = learner.table(tree, size, thorough=options.guard is None or not method.modelled)
    # A variant that was left out stays listed only to keep the incumbent from returning it.
    unbuilt = set(base.left_out) - set(nameable(table.incumbent))
    table = replace(table, variants=tuple(each for each in table.variants if each.name not in unbuilt))

    evaluation = in_sample = score(run.arch, measurements, pick(table, measurements))
    if method.validated:
        evaluation = score(run.arch, held_out.measurements, held_out.picks[size])
    else:
        leaves = len(table.leaves())
        curve = {each: curve[each] for each in sorted(curve) if each < leaves} | {
            leaves: in_sample.regret.geomean
        }
    provenance = _provenance(
        results, options, table, measurements, evaluation, curve, held_out=method.validated
    )
    names, has_time = np.array(measurements.variants), measurements.timed.any(axis=0)
    wins = (measurements.log_regret == 0).any(axis=0)
    return Fit(
        table=replace(table, provenance=provenance),
        evaluation=evaluation,
        held_out=method.validated,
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
    )


def _method(objective: Objective, measurements: Measurements, groups: int) -> Method:
    def reaches(fewest: tuple[int, int]) -> bool:
        return groups >= fewest[0] and len(measurements) >= fewest[1]

    direct = Method(
        modelled=0.0, validated=reaches(_FEWEST_TO_VALIDATE) and folds_scored(objective.options.effort) > 0
    )
    if not reaches(_FEWEST_TO_MODEL) or _has_plain_rule(objective, measurements):
        return direct
    share = min(_MOST_MODELLED, _EVEN_GROUPS / (_EVEN_GROUPS + groups))
    return replace(direct, modelled=share if direct.validated else 0.5)


def _has_plain_rule(objective: Objective, measurements: Measurements) -> bool:
    most, each = _PLAIN_RULE
    sample = measurements.subset(np.sort(np.random.default_rng(0).permutation(len(measurements))[:2_000]))
    learner = Learner(objective, sample, Method(modelled=0.0, validated=False))
    *_, tree = learner.trees([min(most, len(sample) // each)])
    return learner.is_exact(tree)


def _geomean(measurements: Measurements, picks: Picks) -> float:
    return regret_of(at(measurements.log_regret, picks.timed), measurements.weight).geomean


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
