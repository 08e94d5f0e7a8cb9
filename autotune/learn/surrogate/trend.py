"""Bayesian linear regression of every variant's log time, up to a level for each problem."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from autotune.learn.data.columns import Array

# What the trend is expected to miss by, in log time. It sets how hard coefficients are shrunk.
_MISFIT = 0.15
# A variant's own misfit starts from that value, with the weight of this many cells.
_PRIOR_CELLS = 2


def centred(values: Array, weight: Array) -> Array:
    """Subtract each problem's weighted mean from a matrix of problems by variants."""
    return values - (values * weight).sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True)


class Trend:
    def __init__(self, basis: Array, target: Array, weight: Array) -> None:
        """`basis` is scaled so that each coefficient is standard normal a priori. A missing cell weighs 0."""
        terms, variants = basis.shape[1], target.shape[1]
        # For each variant, W with W.T @ W the covariance of its coefficients if the levels were known.
        whiteners = []
        for column in weight.T:
            own = basis[column > 0] * np.sqrt(column[column > 0, None])
            factor = cholesky(own.T @ own + _MISFIT**2 * np.eye(terms), lower=True)
            whiteners.append(solve_triangular(factor, np.eye(terms), lower=True))
        self._whiteners = np.array(whiteners)

        def normal(flat: Array) -> Array:
            coefficients = flat.reshape(terms, variants)
            return (
                basis.T @ (centred(basis @ coefficients, weight) * weight) + _MISFIT**2 * coefficients
            ).ravel()

        def precondition(flat: Array) -> Array:
            pairs = zip(whiteners, flat.reshape(terms, variants).T, strict=True)
            return np.column_stack([each.T @ (each @ column) for each, column in pairs]).ravel()

        # The levels couple the variants, so the system is solved without forming its matrix.
        shape = (terms * variants,) * 2
        solution, _ = cg(
            LinearOperator(shape, normal, dtype=np.float64),
            (basis.T @ (centred(target, weight) * weight)).ravel(),
            M=LinearOperator(shape, precondition, dtype=np.float64),
            rtol=1e-4,
            maxiter=40,
        )
        self._coefficients = solution.reshape(terms, variants)
        residual = centred(target - self.mean(basis), weight)
        # Centring takes from each residual its cell's share of the problem's weight.
        freedom = (weight * (1 - weight / weight.sum(axis=1, keepdims=True))).sum(axis=0)
        squares = (weight * residual**2).sum(axis=0)
        self._variance = (squares + _PRIOR_CELLS * _MISFIT**2) / (freedom + _PRIOR_CELLS)

    def mean(self, basis: Array) -> Array:
        return basis @ self._coefficients

    def spread(self, basis: Array) -> Array:
        single = basis.astype(np.float32)
        leverage = np.column_stack(
            [np.square(single @ each.T).sum(axis=1) for each in self._whiteners.astype(np.float32)]
        )
        return np.sqrt(self._variance + _MISFIT**2 * leverage)
