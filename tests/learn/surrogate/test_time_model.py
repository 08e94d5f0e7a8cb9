import numpy as np
import pytest

from autotune.learn.data.columns import to_columns
from autotune.learn.surrogate.network import Network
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


def test_a_network_learns_a_ratio_of_two_variants_that_were_never_timed_together(monkeypatch):
    monkeypatch.setattr("autotune.learn.surrogate.network._STEPS", 600)
    rng = np.random.default_rng(0)
    logs = rng.uniform(-1, 1, (1200, 3)).astype(np.float32)
    work = logs.sum(axis=1)
    true = np.column_stack([0 * work, np.maximum(work, 0), 0.5 * (logs[:, 0] - logs[:, 1])])
    # Each problem has a level of its own, which the inputs do not explain.
    log_time = (true + rng.normal(5, 1, (1200, 1)))[:1000]
    log_time[::2, 1] = log_time[1::2, 2] = np.nan
    predicted = Network(logs[:1000], log_time, ~np.isnan(log_time), seed=0).predict(logs[1000:])
    assert np.abs(np.diff(predicted - true[1000:])).mean() < 0.05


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
