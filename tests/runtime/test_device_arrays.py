"""Device arrays come from whichever of CuPy and PyTorch is installed. Neither is a dependency."""

import gguf
import numpy as np
import pytest

from autotune.errors import AutotuneError
from autotune.runtime import Dispatcher

Q8_0 = gguf.GGMLQuantizationType.Q8_0
RANDOM = np.random.default_rng(0)
W = gguf.quantize(RANDOM.standard_normal((300, 512), dtype=np.float32), Q8_0)
X = RANDOM.standard_normal((40, 512), dtype=np.float32)
EXPECTED = X.astype(np.float64) @ gguf.dequantize(W, Q8_0).T


def error_of(y):
    return np.mean((y - EXPECTED) ** 2) / np.mean(EXPECTED**2)


def test_cupy_arrays_stay_on_the_device(gpu):
    cupy = pytest.importorskip("cupy")
    with Dispatcher("qmatmul", device=gpu) as dispatch:
        y = dispatch(cupy.asarray(W), cupy.asarray(X), type="q8_0")
        mixed = dispatch(cupy.asarray(W), X, out=np.empty((40, 300), np.float32), type="q8_0")
    assert isinstance(y, cupy.ndarray)
    assert error_of(y.get()) < 5e-4
    assert error_of(mixed) < 5e-4


def test_a_call_on_the_callers_stream_can_be_captured(gpu):
    torch = pytest.importorskip("torch")
    w, x, stream = torch.from_numpy(W).cuda(), torch.zeros(X.shape, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), Dispatcher("qmatmul", device=gpu, stream=stream.cuda_stream) as dispatch:
        y, graph = dispatch(w, x, type="q8_0"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            dispatch(w, x, out=y, type="q8_0")
        x.copy_(torch.from_numpy(X))
        graph.replay()
        assert error_of(y.cpu().numpy()) < 5e-4


def test_a_strided_device_array_is_refused(gpu):
    cupy = pytest.importorskip("cupy")
    with (
        Dispatcher("qmatmul", device=gpu) as dispatch,
        pytest.raises(AutotuneError, match="x must be contiguous"),
    ):
        dispatch(W, cupy.asfortranarray(cupy.asarray(X)), type="q8_0")
