"""`batched_matmul` from its space to the dispatcher, on the CPU and on a GPU if there is one."""

import numpy as np
import pytest

from autotune import AutotuneError, SweepOptions, tune
from autotune.results.loading import load_results
from autotune.runtime import Dispatcher
from autotune.table import load_table
from tests.kernels.batched_matmul.cases import NAME, is_right, operands, problem_of, variants_for

SIZES = {"m": [5], "n": [12], "k": [20], "batch": [3, 700]}


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def tuning(request, tmp_path_factory):
    device = "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")
    return tune(NAME, tmp_path_factory.mktemp("tuned"), SweepOptions(device=device, values=SIZES))


@pytest.fixture(scope="module")
def dispatch(tuning):
    with Dispatcher(tuning.table_path) as dispatcher:
        yield dispatcher


def test_every_variant_passes_the_check_in_a_sweep(tuning):
    [results] = load_results([tuning.store_path])
    assert set(results.samples["status"]) == {"ok"}
    arch = load_table(tuning.table_path).arch
    assert set(results.samples["variant"]) == variants_for(arch, problem_of("f16", 5, 12, 20, 3)).keys()


@pytest.mark.parametrize("type_name", ["int8", "f16"])
@pytest.mark.parametrize("sizes", [(5, 12, 20, 33), (63, 9, 7, 1)])
def test_the_dispatcher_runs_its_choice_and_every_other_variant(dispatch, type_name, sizes):
    problem = problem_of(type_name, *sizes)
    given = operands(problem)
    for name in (None, *variants_for(dispatch.table.arch, problem)):
        assert is_right(dispatch(given["a"], given["b"], type=type_name, variant=name), **given), name


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_f16_is_read_and_rounded_as_numpy_does(dispatch):
    # Each sum has one term that is not zero, so it is exact until it is rounded.
    values = np.resize(np.arange(1 << 16, dtype=np.uint16).view(np.float16), (13108, 5))
    factors = np.array([1, -1, 0.5, 1.5, 3, 1.001, 0.9995, 2**-10, 2**-24, 1000, 0.333, 0], np.float16)
    a, b = np.zeros((13108, 5, 20), np.float16), np.zeros((13108, 12, 20), np.float16)
    a[:, :, 7], b[:, :, 7] = values, factors
    expected = (values[:, :, None].astype(float) * factors.astype(float)).astype(np.float16)
    for name in variants_for(dispatch.table.arch, problem_of("f16", 5, 12, 20, 13108)).keys() - {"blas"}:
        np.testing.assert_array_equal(dispatch(a, b, type="f16", variant=name), expected, name)


@pytest.mark.parametrize(
    ("a", "b", "dtype", "message"),
    [
        ((2, 3, 4), (2, 4, 4), "int8", "m, n and k must be from 4 to 64"),
        ((2, 4, 65), (2, 4, 65), "int8", "m, n and k must be from 4 to 64"),
        ((1, 4, 4), (0, 4, 4), "int8", "b is empty, and the output is not"),
        ((4,), (4,), "int8", r"takes a\[batch, m, k\]"),
        ((2, 4, 8), (2, 8, 4), "int8", r"b must be int8\[2, 8, 8\], not int8\[2, 8, 4\]"),
        ((2, 4, 4), (3, 4, 4), "int8", r"b must be int8\[2, 4, 4\]"),
        ((2, 4, 4), (2, 4, 4), "float16", "a must be int8"),
    ],
)
def test_operands_that_do_not_fit_are_named(dispatch, a, b, dtype, message):
    with pytest.raises(AutotuneError, match=message):
        dispatch(np.ones(a, dtype), np.ones(b, dtype), type="int8")
