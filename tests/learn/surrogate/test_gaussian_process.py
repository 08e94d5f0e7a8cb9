"""The product Gaussian process against the textbook formulas on the full covariance."""

import numpy as np
import pytest
from scipy.optimize import check_grad
from sklearn.gaussian_process.kernels import Matern

from autotune.learn.surrogate import gaussian_process
from autotune.learn.surrogate.gaussian_process import Cells, Kernel, Posterior

RNG = np.random.default_rng(0)
PROBLEMS, CONFIGURATIONS = RNG.normal(size=(6, 2)), RNG.normal(size=(9, 3))
SEEN = RNG.permutation(5 * 9)[:25]
CELLS = Cells(SEEN // 9, SEEN % 9, RNG.normal(0, 0.1, 25), RNG.uniform(1e-4, 1e-3, 25))


def test_the_mean_and_the_draws_are_those_of_the_exact_posterior():
    kernel = Kernel.prior(2, 3)
    first = 0.02 + 0.02 * Matern(1 / 0.3, nu=1.5)(PROBLEMS) + 0.001 * np.eye(6)
    full = np.kron(first, Matern(1 / 0.5, nu=1.5)(CONFIGURATIONS) + 0.01 * np.eye(9))
    known = full[SEEN][:, SEEN] + 0.1 * (CELLS.problem[:, None] == CELLS.problem) + np.diag(CELLS.noise)
    gain = full[:, SEEN] @ np.linalg.inv(known)

    posterior = Posterior(kernel, PROBLEMS, CONFIGURATIONS, CELLS)
    assert posterior.mean(PROBLEMS, CONFIGURATIONS).ravel() == pytest.approx(gain @ CELLS.value, abs=1e-4)
    errors = posterior.errors(PROBLEMS, CONFIGURATIONS, 20_000, np.random.default_rng(1))
    assert np.cov(errors.reshape(-1, 54).T) == pytest.approx(full - gain @ full[SEEN], abs=1e-3)


def test_the_gradient_matches_finite_differences(monkeypatch):
    def checking(loss, start, **_):
        errors.append(check_grad(lambda x: loss(x)[0], lambda x: loss(x)[1], start + 0.3))
        return type("Found", (), {"x": start})

    errors = []
    monkeypatch.setattr(gaussian_process, "minimize", checking)
    Kernel.prior(2, 3).fitted(PROBLEMS, CONFIGURATIONS, CELLS, 1)
    assert errors[0] < 1e-3
