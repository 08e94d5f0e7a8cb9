"""A small quantised product, and its reference from `gguf` in float64."""

import gguf
import numpy as np

Q8_0 = gguf.GGMLQuantizationType.Q8_0
M, K = 150, 512
W = gguf.quantize(np.random.default_rng(0).standard_normal((M, K), dtype=np.float32), Q8_0)
TOLERANCE = 5e-4


def activations(*batch, dtype="float32"):
    return np.random.default_rng(batch).standard_normal((*batch, K)).astype(dtype)


def error_of(y, x, w=W):
    """The normalised mean square error of y as the product of x and w."""
    expected = np.asarray(x, np.float64) @ gguf.dequantize(w, Q8_0).T
    assert y.shape == expected.shape
    return np.mean((np.asarray(y, np.float64) - expected) ** 2) / np.mean(expected**2)
