"""bf16 and fp8 in a user's family, and the conversions of kernels/small_floats.h against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from autotune import SweepOptions, fit, sweep_space
from autotune.devices import open_device
from autotune.devices.dlpack import as_numpy, borrow
from autotune.family import Kernel, Launch
from autotune.family.binding import Binder
from autotune.runtime import Dispatcher

# The names in small_floats.h.
NAMES = {"bfloat16": "bfloat", "float16": "half"}
NAMES |= {f"float8_{each}": each for each in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")}

SOURCE = """
#include "small_floats.h"
#ifdef ON_CPU
#define KERNEL(threads) void
#endif
KERNEL(1) scale(const IN *x, OUT *y, int count, float factor) {
    for (int i = 0; i < count; i++) y[i] = ENCODE(factor * DECODE(x[i]));
}
"""
FAMILY = f"""
from pathlib import Path
import ml_dtypes
import numpy as np
from autotune.family import Array, Kernel, Launch, Plan

NAMES = {NAMES}

def arrays(problem):
    shape = (problem["n"],)
    return {{"x": Array(shape, problem["dtype"]), "y": Array(shape, problem["dtype"], "output")}}

def problem_of(shapes):
    return {{"n": shapes["x"][0]}}

def types_of(dtypes):
    return {{"dtype": dtypes["x"]}}

def inputs(problem):
    return {{"x": np.random.default_rng(0).standard_normal(problem["n"]).astype(problem["dtype"])}}

def reference(problem, given):
    return {{"y": 0.7 * given["x"].astype(np.float64)}}

def plan(problem, params, target):
    name, bits = NAMES[problem["dtype"]], f"u{{8 * np.dtype(problem['dtype']).itemsize}}"
    defines = {{"IN": bits, "OUT": bits, "DECODE": f"{{name}}_to_float", "ENCODE": f"float_to_{{name}}"}}
    kernel = Kernel(Path(__file__).with_name("scale.c"), "scale", defines)
    # The wrong variant is two steps of the type off.
    error = params["steps"] * float(ml_dtypes.finfo(problem["dtype"]).eps)
    return Plan([Launch(kernel, ["x", "y", problem["n"] - params["skipped"], 0.7 * (1 + error)])])
"""
SPACE = f"""
format = 1
name = "scale"
runner.family = "family.py"
axes.dtype = {{ kind = "category", values = {[each for each in NAMES if each != "float16"]} }}
axes.n = {{ kind = "int", values = [3000, 20000] }}
variants = [
    {{ name = "right", params = {{ steps = 0, skipped = 0 }} }},
    {{ name = "biased", params = {{ steps = 2, skipped = 0 }} }},
    {{ name = "short", params = {{ steps = 0, skipped = 1 }} }},
]
"""


@pytest.fixture
def folder(tmp_path):
    for name, text in {"scale.c": SOURCE, "family.py": FAMILY, "scale.toml": SPACE}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_the_default_tolerance_allows_rounding_and_no_more_and_the_table_dispatches(folder, device):
    results = sweep_space(folder / "scale.toml", folder / "r.sqlite", SweepOptions(device=device))
    statuses = set(results.samples[["variant", "status"]].itertuples(index=False))
    assert statuses == {("right", "ok"), ("biased", "wrong"), ("short", "wrong")}

    with Dispatcher(fit(results).table, folder / "scale.toml", device=device) as scale:
        for dtype in results.samples["dtype"].unique():
            x = np.linspace(-8, 8, 3000).astype(dtype)
            y = scale(x)
            assert y.dtype == dtype
            np.testing.assert_array_equal(np.float32(y), np.float32((0.7 * np.float32(x)).astype(dtype)))


def converted(folder, values, to, **defines):
    device, out = open_device("cpu"), np.empty(len(values), to)
    launch = Launch(Kernel(folder / "scale.c", "scale", defines), ["x", "y", len(values), 1.0])
    Binder(device).bind_step(launch, {"x": values.ctypes.data, "y": out.ctypes.data})()
    return out


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("dtype", "name"), NAMES.items())
def test_conversions_agree_with_ml_dtypes_on_every_value_and_every_tie(folder, dtype, name):
    size = np.dtype(dtype).itemsize
    codes, bits = np.arange(256**size).astype(f"u{size}").view(dtype), f"u{8 * size}"
    # A CPU's half_to_float takes only finite values.
    codes = codes[np.isfinite(codes)] if dtype == "float16" else codes
    decoded = converted(folder, codes, "float32", IN=bits, OUT="float", DECODE=f"{name}_to_float", ENCODE="")
    np.testing.assert_array_equal(decoded, codes.astype(np.float32))

    finite = np.unique(decoded[np.isfinite(decoded)])
    ties = finite[1:] / 2 + finite[:-1] / 2
    near = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    values = np.concatenate([finite, ties, *near, np.float32([np.nan, np.inf, -np.inf, 65520, -3.4e38])])
    encoded = converted(folder, values, dtype, IN="float", OUT=bits, DECODE="", ENCODE=f"float_to_{name}")
    largest = float(ml_dtypes.finfo(dtype).max) if size == 1 else np.inf
    np.testing.assert_array_equal(
        np.float32(encoded), np.float32(values.clip(-largest, largest).astype(dtype))
    )


@pytest.mark.parametrize("dtype", NAMES)
def test_dlpack_shares_pytorchs_tensors_of_each_type(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(-6.0, 6.0).view(3, 4).to(getattr(torch, dtype)).T
    view = as_numpy(borrow(tensor, "x", None))
    assert (view.dtype, view.ctypes.data) == (dtype, tensor.data_ptr())
    np.testing.assert_array_equal(np.float32(view), tensor.float().numpy())
