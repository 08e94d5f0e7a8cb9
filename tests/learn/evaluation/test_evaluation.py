from dataclasses import replace

import pytest

from autotune.errors import AutotuneError
from autotune.expr import parse
from autotune.learn import evaluate
from autotune.learn.evaluation.model import Loss
from autotune.results.model import Status
from autotune.table import Axis, Leaf, Table, Variant

TABLE = Table(
    space="toy",
    arch="sm_90",
    axes=(Axis("n", "int", 1, 3),),
    variants=(Variant("a"), Variant("b")),
    root=Leaf(("a", "b")),
    overall=("a", "b"),
    incumbent=parse("'b'"),
)


def test_regret_gain_and_regressions_are_those_worked_by_hand(sweep):
    times = {1: 1.0, 2: 8.0, 3: 4.04, 4: 2.0}
    evaluation = evaluate(TABLE, sweep({"n": list(times)}, {"a": lambda n: times[n], "b": lambda n: 4.0}))
    assert evaluation.regret.geomean == pytest.approx((2 * 1.01) ** 0.25)
    assert evaluation.regret.worst == evaluation.regret.p99 == pytest.approx(2)
    assert evaluation.incumbent_regret.geomean == pytest.approx((4 * 2) ** 0.25)
    assert evaluation.gain_over_incumbent == pytest.approx((4 * 2 / 2 / 1.01) ** 0.25)
    assert (evaluation.best_single, evaluation.gain_over_best_single) == ("a", 1)
    assert [each.problem for each in evaluation.worst] == [{"n": 2}, {"n": 3}]
    assert evaluation.regressions == (Loss({"n": 2}, "a", "b", pytest.approx(2)),)
    assert [band.regret.geomean for band in evaluation.by_axis["n"]] == pytest.approx([1, 2, 1.01, 1])
    assert evaluation.outside == 1


def test_the_mean_follows_the_weights(sweep):
    results = sweep(
        {"n": [1, 2]}, {"a": lambda n: n**4, "b": lambda n: 1.0}, weight=lambda n: 3.0 if n == 1 else 1.0
    )
    assert evaluate(TABLE, results).regret.geomean == pytest.approx(2)


def test_a_choice_without_a_time_is_counted_and_never_taken_for_fast(sweep):
    variants = {
        "a": lambda n: {1: None, 2: Status.WRONG}.get(n),
        "b": lambda n: 3.0 if n < 3 else None,
        "c": lambda n: 1.0,
    }
    evaluation = evaluate(TABLE, sweep({"n": [1, 2, 3]}, variants))
    assert (evaluation.problems, evaluation.substituted, evaluation.failed, evaluation.unscored) == (
        2,
        1,
        1,
        1,
    )
    assert evaluation.regret.geomean == pytest.approx(3)


@pytest.mark.parametrize(
    ("grid", "variant", "message"),
    [
        ({"size": [1]}, "a", "axis 'n'"),
        ({"n": ["x"]}, "a", "as a number"),
        ({"n": [1]}, "z", "results have z"),
    ],
)
def test_results_of_something_else_are_refused(sweep, grid, variant, message):
    with pytest.raises(AutotuneError, match=message):
        evaluate(TABLE, sweep(grid, {variant: lambda **_: 1.0}))


def test_there_is_a_best_single_variant_when_none_was_timed_everywhere(sweep):
    results = sweep({"n": [1, 2, 3]}, {"a": lambda n: 1.0, "b": lambda n: 4.0})
    samples = results.samples
    sparse = samples[
        ~((samples.variant == "a") & (samples.n == 3) | (samples.variant == "b") & (samples.n == 1))
    ]
    assert evaluate(TABLE, replace(results, samples=sparse)).best_single == "a"
