import gguf
import numpy as np
import pytest

from autotune import AutotuneError, SweepOptions, sweep_space
from autotune.runtime import Dispatcher
from autotune.space.loading import load_space
from kernels.qmatmul.quants import LAYOUTS, random_blocks

SPACE = load_space("qmatmul")
TYPES = SPACE.axes[0].values


def quant_of(type_name):
    return gguf.GGMLQuantizationType[type_name.upper()]


def weights(type_name, m, k, random):
    """Really quantised weights where `gguf` can make them, and otherwise random blocks."""
    try:
        return gguf.quantize(random.standard_normal((m, k), dtype=np.float32), quant_of(type_name))
    except NotImplementedError:
        return random_blocks(type_name, m * k // LAYOUTS[type_name].block_weights, random).reshape(m, -1)


def test_every_type_has_the_block_size_that_gguf_gives_it():
    ours = {name: (each.block_weights, each.block_bytes) for name, each in LAYOUTS.items()}
    assert ours == {name: gguf.GGML_QUANT_SIZES[quant_of(name)] for name in TYPES}


def test_every_variant_passes_its_check_on_ragged_sizes(device, tmp_path):
    values = {"type": TYPES, "m": [1, 131, 144], "k": [1280], "n": [1, 7, 19, 37]}
    if device != "cpu":
        # Hopper tunes `blas` only for large batches.
        values["n"].append(131)
    results = sweep_space("qmatmul", tmp_path / "r.sqlite", SweepOptions(device=device, values=values))
    samples = results.samples
    assert samples[samples.status != "ok"].to_dict("records") == []
    assert len(samples.groupby(["type", "variant"])) == len(TYPES) * len(results.run.variants)
    assert (samples.time > 0).all()


@pytest.mark.parametrize("type_name", TYPES)
def test_a_decoder_gives_gguf_s_weights_for_any_bytes(type_name):
    # Nothing keeps these scales sane: there are subnormals, zeros and both signs.
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[quant_of(type_name)]
    w = np.random.default_rng(2).integers(0, 256, (3000, block_bytes), dtype=np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(w, quant_of(type_name))
    finite = (np.abs(expected) < 1e30).all(axis=1)
    with Dispatcher("qmatmul", device="cpu") as dispatch:
        found = dispatch(
            w[finite], np.eye(block_weights, dtype=np.float32), type=type_name, variant="cpu_blas"
        ).T
    peaks = np.abs(expected[finite]).max(axis=1, keepdims=True)
    assert finite.mean() > 0.8
    assert (np.abs(found - expected[finite]) <= 1e-5 * peaks).all()


@pytest.mark.parametrize("type_name", TYPES)
def test_every_variant_matches_gguf_on_rows_that_never_repeat(device, type_name):
    random = np.random.default_rng(1)
    # With small blocks, k ends inside a tile's step and rows start at every alignment.
    m, k = 150, {32: 416, 64: 448, 256: 768}[LAYOUTS[type_name].block_weights]
    w, ran = weights(type_name, m, k, random), set()
    with Dispatcher("qmatmul", device=device) as dispatch:
        for n in (1, 7, 67):
            x = random.standard_normal((n, k), dtype=np.float32)
            x[0, :64] = 0
            expected = x.astype(np.float64) @ gguf.dequantize(w, quant_of(type_name)).astype(np.float64).T
            for variant in SPACE.variants:
                try:
                    y = dispatch(w, x, type=type_name, variant=variant.name)
                except AutotuneError as error:
                    assert "it requires" in str(error)
                    continue
                assert np.mean((y - expected) ** 2) / np.mean(expected**2) < 5e-4, variant.name
                ran.add(variant.params["kernel"])
    assert ran >= {"matvec", "tiled", "blas"}
