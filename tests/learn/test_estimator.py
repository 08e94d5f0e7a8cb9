"""The learner in scikit-learn's tools."""

import inspect
import itertools
import pickle
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score

from autotune import AutotuneError, FitOptions, VariantSelector

X = pd.DataFrame(itertools.product(["f16", "q4"], [64, 128, 256], [1, 4, 16, 64]), columns=["type", "m", "n"])
TIMES = pd.DataFrame({"narrow": X["m"] * X["n"], "wide": X["m"] * 8.0})
SAMPLES = pd.concat([X, TIMES], axis=1).melt(list(X), var_name="variant", value_name="time_us")
WINNERS = np.where(X["n"] < 8, "narrow", "wide")
TILES = SAMPLES.assign(tile=SAMPLES["variant"].map({"narrow": 1, "wide": 8})).drop(columns="variant")


@pytest.mark.parametrize(
    ("data", "times", "params"),
    [
        (X, TIMES, ()),
        (X[["m", "n"]].to_numpy(), TIMES.to_numpy(), ()),
        (SAMPLES.drop(columns="time_us"), SAMPLES["time_us"], ()),
        (SAMPLES, None, ()),
        (TILES, None, ["tile"]),
    ],
)
def test_cross_validation_by_groups_scores_one_over_the_regret(data, times, params):
    groups = np.resize(X["m"], len(data))
    for leaves, regret in ((1, (8 * 2) ** 0.25), (2, 1)):
        selector = VariantSelector(max_leaves=leaves, effort=0.05, params=params)
        scores = cross_val_score(selector, data, times, groups=groups, cv=GroupKFold(3), error_score="raise")
        assert scores == pytest.approx([1 / regret] * 3)


def test_a_grid_search_picks_the_size_and_its_result_can_be_pickled():
    search = GridSearchCV(VariantSelector(effort=0.05), {"max_leaves": [1, 2]}, cv=GroupKFold(2))
    best = pickle.loads(pickle.dumps(search.fit(X, TIMES, groups=X["m"]).best_estimator_))
    assert (best.max_leaves, len(best.table_.leaves())) == (2, 2)
    assert list(best.predict(X[["n", "m", "type"]])) == list(best.predict(X.to_numpy())) == list(WINNERS)


def test_an_infinite_time_is_a_failure_and_nan_a_gap():
    times = TIMES.assign(wide=TIMES["wide"].mask(X["type"] == "q4", np.inf).mask(X.index == 5))
    chosen = VariantSelector(effort=0.05).fit(X, times).predict(X)
    assert list(chosen) == list(np.where(X["type"] == "q4", "narrow", WINNERS))


def test_it_takes_every_option_of_a_fit():
    assert {each.name for each in fields(FitOptions)} <= set(inspect.signature(VariantSelector).parameters)


def test_mistakes_name_their_cause():
    with pytest.raises(NotFittedError):
        VariantSelector().predict(X)
    for times, cause in ((WINNERS, "must hold times"), (TIMES[:3], "y has 3"), (TIMES["wide"], "`variant`")):
        with pytest.raises(AutotuneError, match=cause):
            VariantSelector().fit(X, times)
