import gguf
import numpy as np
import pytest

from autotune.runtime import Dispatcher
from autotune.space.loading import load_space
from autotune.sweep.sweeping import SweepOptions, sweep

TYPES = ["q4_0", "q5_0", "q8_0", "q4_K", "q5_K", "q6_K"]
# Where each type keeps its f16 scales, from ggml's block structs.
HALVES = {"q4_K": [0, 2], "q5_K": [0, 2], "q6_K": [208]}


def weights(type_name, m, k, random):
    """Really quantised weights where `gguf` can make them, and otherwise random blocks."""
    quant = gguf.GGMLQuantizationType[type_name.upper()]
    if type_name not in HALVES:
        return gguf.quantize(random.standard_normal((m, k), dtype=np.float32), quant), quant
    blocks = random.integers(0, 256, (m * k // 256, gguf.GGML_QUANT_SIZES[quant][1]), dtype=np.uint8)
    for offset in HALVES[type_name]:
        # The smallest of these are subnormal in f16, as real scales often are.
        scales = random.uniform(-2e-4, 2e-4, (len(blocks), 1)).astype(np.float16)
        blocks[:, offset : offset + 2] = scales.view(np.uint8)
    return blocks.reshape(m, -1), quant


def test_every_variant_passes_its_check_on_ragged_sizes(device, tmp_path):
    values = {"m": [1, 131, 777], "k": [256, 1280], "n": [1, 3, 7, 13, 37, 130]}
    results = sweep("qmatmul", tmp_path / "r.sqlite", SweepOptions(device=device, values=values))
    samples = results.samples
    assert samples[samples.status != "ok"].to_dict("records") == []
    assert set(samples.type) == set(TYPES)
    assert set(samples.variant) == {variant.name for variant in results.run.variants}
    assert (samples.time > 0).all()


@pytest.mark.parametrize("type_name", TYPES)
def test_every_variant_matches_gguf_on_rows_that_never_repeat(device, type_name):
    random = np.random.default_rng(1)
    # For the small blocks, k ends inside a tile's step and rows start at odd multiples of two bytes.
    m, k = 150, 768 if type_name in HALVES else 416
    w, quant = weights(type_name, m, k, random)
    ran = set()
    with Dispatcher("qmatmul", device=device) as dispatch:
        for n in (5, 67):
            x = random.standard_normal((n, k), dtype=np.float32)
            x[0, :64] = 0
            expected = x.astype(np.float64) @ gguf.dequantize(w, quant).astype(np.float64).T
            row = (type_name, m, k, n)
            for variant in load_space("qmatmul").variants:
                if dispatch._conditions.admits(variant, row):
                    y = dispatch(w, x, type=type_name, variant=variant.name)
                    assert np.mean((y - expected) ** 2) / np.mean(expected**2) < 5e-4, variant.name
                    ran.add(variant.params["kernel"])
    assert ran == {"matvec", "tiled", "blas"}
