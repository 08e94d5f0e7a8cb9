"""The part of the Adam optimiser that the networks and the soft tree share."""

from autotune.learn.data.columns import Array


def update_moments(mean: Array, square: Array, gradient: Array) -> None:
    """Update the running means of the gradient and of its square, in place."""
    # The tiny terms keep an idle weight's moments from decaying into denormals, which are slow.
    mean += 0.1 * (gradient - mean + 1e-20)
    square += 0.01 * (gradient * gradient - square + 1e-20)
