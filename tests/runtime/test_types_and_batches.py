"""16-bit activations and outputs, batch dimensions, and what a repeated call does."""

import ml_dtypes
import numpy as np
import pytest

from autotune import AutotuneError, SweepOptions, fit, sweep_space
from autotune.family.binding import Binder
from autotune.family.loading import Family
from autotune.runtime import Dispatcher
from autotune.shipped import KERNELS
from autotune.space.loading import load_space
from tests.runtime.cases import TOLERANCE, K, M, W, activations, error_of

HALVES = [np.float16, ml_dtypes.bfloat16]


@pytest.fixture
def qmatmul(device):
    with Dispatcher("qmatmul", device=device) as dispatch:
        yield dispatch


@pytest.mark.parametrize("dtype", HALVES)
def test_every_variant_rounds_its_float32_result_once(qmatmul, dtype):
    ran = set()
    for n, variant in ((n, each) for n in (7, 67) for each in load_space("qmatmul").variants):
        x, options = activations(n, dtype=dtype), {"type": "q8_0", "variant": variant.name}
        try:
            wide = qmatmul(W, x.astype(np.float32), **options)
        except AutotuneError as error:
            assert "it requires" in str(error)
            continue
        results = [
            qmatmul(W, x, **options),
            qmatmul(W, x.astype(np.float32), out=np.empty((n, M), dtype), **options),
            qmatmul(W, x, out=np.empty((n, M), np.float32), **options),
        ]
        assert results[0].dtype == dtype
        for y in results:
            assert error_of(y, x) < TOLERANCE, variant.name
            # BLAS picks another kernel for other types.
            if variant.params["kernel"] != "blas":
                np.testing.assert_array_equal(y, wide.astype(y.dtype), variant.name)
        ran.add(variant.params["kernel"])
    on_hopper = {"wgmma"} if qmatmul.table.arch == "sm_90" else set()
    assert ran == {"matvec", "tiled", "blas", *on_hopper}


@pytest.mark.parametrize("n", [2, 600])
def test_bf16_keeps_its_range(qmatmul, n):
    x = (activations(n) * 1e9).astype(ml_dtypes.bfloat16)
    assert error_of(qmatmul(W, x, type="q8_0"), x) < TOLERANCE


def test_leading_dimensions_are_merged_and_given_back(qmatmul):
    for batch in [(), (1, 1), (2, 3), (2, 1, 4)]:
        x = activations(*batch)
        assert error_of(qmatmul(W, x, type="q8_0"), x) < TOLERANCE
    out = np.empty((2, 1, 4, M), np.float32)
    assert qmatmul(W, x, out=out, type="q8_0") is out and error_of(out, x) < TOLERANCE
    assert qmatmul(W, activations(3, 0), type="q8_0").shape == (3, 0, M)


def test_attention_and_batched_products_take_batch_dimensions(device):
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((3, *each, 64)).astype(np.float16) for each in ((4, 1), (2, 9), (2, 9)))
    with Dispatcher("attention", device=device) as attention:
        found = attention(q, k, v, causal=0)
    keys, values = (np.float64(each).repeat(2, axis=1) for each in (k, v))
    weights = np.exp(q @ keys.mT / 8)
    np.testing.assert_allclose(found, weights @ values / weights.sum(-1, keepdims=True), atol=5e-3)

    a, b = (random.integers(-128, 128, (2, 3, rows, 8), np.int8) for rows in (4, 5))
    with Dispatcher("batched_matmul", device=device) as product:
        np.testing.assert_array_equal(product(a, b, type="int8"), np.int32(a) @ b.mT)


def test_a_repeated_call_neither_plans_nor_binds_and_uses_its_own_arrays(qmatmul, monkeypatch):
    first = [qmatmul(W, activations(n), type="q8_0") for n in (2, 600)]
    for owner, name in ((Family, "plan"), (Family, "arrays"), (Binder, "bind_step")):
        monkeypatch.setattr(owner, name, None)
    for n, earlier in zip((2, 600), first, strict=True):
        w, x = W[::-1].copy(), -activations(n)
        assert error_of(qmatmul(w, x, type="q8_0"), x, w) < TOLERANCE
        assert error_of(earlier, -x) < TOLERANCE


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((2, K)), {}, "x must be float32, float16 or bfloat16, not float64"),
        (np.ones((2, K), "float16"), {"out": np.ones((2, M), "bfloat16")}, "y must be float16, as x is"),
        (activations(2, 3), {"out": np.ones((6, M), "float32")}, r"y must be float32\[2, 3, 150\]"),
        (activations(2, 3), {"n": 5}, r"x must be float32\[5, 512\]"),
        (np.ones((), "float32"), {}, "x as rows of k floats"),
        (activations(2), {"type": ["q8_0"]}, "type takes one value"),
    ],
)
def test_wrong_types_and_shapes_are_named(qmatmul, x, options, message):
    with pytest.raises(AutotuneError, match=message):
        qmatmul(W, x, **{"type": "q8_0", **options})


def test_a_stream_is_a_handle_or_the_word_current():
    with pytest.raises(AutotuneError, match='stream must be "current" or an integer handle'):
        Dispatcher("qmatmul", device="cpu", stream="default")


def test_a_space_with_a_dtype_axis_is_swept_in_that_type_and_dispatched_by_it(tmp_path):
    text = load_space("qmatmul").path.read_text().replace("../kernels", str(KERNELS))
    axis = 'dtype = { kind = "category", values = ["float16", "bfloat16"] }'
    (space := tmp_path / "qmatmul.toml").write_text(text.replace("[axes]\n", f"[axes]\n{axis}\n"))
    values = {"type": ["q8_0"], "m": [M], "k": [K], "n": [3]}
    results = sweep_space(space, tmp_path / "r.sqlite", SweepOptions(device="cpu", values=values))
    found = set(results.samples[["dtype", "status"]].itertuples(index=False))
    assert found == {("float16", "ok"), ("bfloat16", "ok")}
    with Dispatcher(fit(results).table, space) as qmatmul:
        x = activations(3, dtype="bfloat16")
        assert error_of(qmatmul(W, x, type="q8_0"), x) < TOLERANCE
