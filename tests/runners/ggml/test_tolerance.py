"""The default tolerance, against sums that NumPy rounds to f16 at each step."""

import numpy as np
import pytest

from autotune.runners.ggml.tolerance import default_tolerance


def error_of_f16_sums(k):
    products = np.prod(np.random.default_rng(k).uniform(-1, 1, (2, k, 200)), axis=0)
    sums = np.zeros(200, np.float16)
    for row in products:
        sums = (sums + row).astype(np.float16)
    exact = products.sum(axis=0)
    return np.mean((sums - exact) ** 2) / np.mean(exact**2)


@pytest.mark.parametrize("k", [14336, 28672, 53248])
def test_sums_in_f16_pass_with_little_to_spare(k):
    error = error_of_f16_sums(k)
    for arch in ("gfx906", "gfx1030", "vulkan-gfx1151"):
        assert 1.3 * error < default_tolerance(arch, False, "q4_K", k) < 4 * error


@pytest.mark.parametrize(
    ("arch", "on_host", "type_name"),
    [
        ("gfx942", False, "q4_K"),
        ("gfx1201", False, "f16"),
        ("sm_90", False, "q4_K"),
        ("gfx906", False, "f32"),
        ("x86-64-v3", True, "q4_K"),
    ],
)
def test_paths_that_sum_in_f32_or_in_matrix_units_keep_the_least(arch, on_host, type_name):
    assert default_tolerance(arch, on_host, type_name, 28672) == 5e-4
