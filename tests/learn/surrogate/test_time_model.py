import numpy as np
import pytest

from autotune.learn.data.columns import to_columns
from autotune.learn.surrogate.time_model import fit_time_model
from autotune.results.model import Results

GRID = {"type": ["x", "y"], "m": [256, 1024, 4096, 16384], "n": [1, 4, 16, 64, 256]}
VARIANTS = {
    "flat": lambda type, m, n: m * 8.0,
    "linear": lambda type, m, n: m * n**0.5 * (2 if type == "y" else 1),
    "slow": lambda type, m, n: m * 20.0,
}


def test_ratios_are_predicted_between_measured_sizes_from_scattered_cells(sweep):
    results = sweep(GRID, VARIANTS)
    model = fit_time_model(Results(results.run, results.samples.sample(frac=0.6, random_state=0)))
    rows = [("x", 2048, 8), ("y", 700, 100), ("y", 9000, 2)]
    predicted = model.predict(to_columns(results.run.axes, rows)).log_time
    true = np.log([[VARIANTS[name](*row) for name in model.variants] for row in rows])
    assert predicted - predicted[:, :1] == pytest.approx(true - true[:, :1], abs=0.15)


def test_the_spread_grows_away_from_a_variants_cells(sweep):
    results = sweep(GRID, {**VARIANTS, "slow": lambda type, m, n: m * 20.0 if n == 1 else None})
    model = fit_time_model(results)
    near, far = model.predict(to_columns(results.run.axes, [("x", 1024, 1), ("x", 1024, 256)])).spread[:, 2]
    assert far > 3 * near


def test_one_cell_is_enough_and_a_variant_with_none_has_no_prediction(sweep):
    results = sweep({"n": [4]}, {"timed": lambda n: 1.0, "untimed": lambda n: None})
    predicted = fit_time_model(results).predict({"n": np.array([1, 99])}).log_time
    assert np.isnan(predicted).tolist() == [[False, True]] * 2


def test_results_without_a_sample_predict_nothing(sweep):
    results = sweep({"type": ["x"], "n": [4]}, {"untimed": lambda type, n: None})
    assert np.isnan(fit_time_model(results).predict(to_columns(results.run.axes, [("x", 1)])).log_time).all()
