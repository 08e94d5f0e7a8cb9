"""A plan passes GiMMiK's GPU kernels the arguments and the grid that they expect."""

import numpy as np
import pytest

from tests.gimmik.cases import problem_of
from tests.twin import plans

# The twin has no vector types. HIP's have a += of their own, which GiMMiK adds to CUDA's.
_PAIR = "struct {0}2 {{ {0} x, y; {1} }}; inline {0}2 make_{0}2({0} x, {0} y) {{ return {{x, y}}; }}\n"
_ADDING = "void operator+=({0}2 other) {{ x += other.x; y += other.y; }}"


def run(problem, kernel, arch):
    scalar = {"float32": "float", "float64": "double"}[problem["dtype"]]
    pair = _PAIR.format(scalar, _ADDING.format(scalar) if problem["generator"] == "hip" else "")
    first = f"inline __device__ {scalar}2 operator+("
    edit = (first, pair + first) if "w2" in kernel else ("", "")
    return plans.run("gimmik", problem, {"kernel": kernel}, arch, edit=edit)["c"]


def expected(problem):
    given = plans.whole_inputs("gimmik", problem)
    return problem["operator"].matrix @ given["b"] + given.get("c", 0)


@pytest.mark.parametrize(
    ("arch", "kernel", "problem"),
    [
        ("gfx90a", "bstream-msplit-preload-c/w2-m4-b8-x64", problem_of("tri-p2-M3", "hip", beta=1, n=262)),
        ("gfx1100", "cstream-ksplit/k2-c24-x64", problem_of("tri-p2-M0", "hip", aligned=0, n=131)),
        ("sm_90", "cstream/w2", problem_of("tri-p2-M0", "cuda", "float32", n=262)),
    ],
)
def test_a_ragged_product_is_right(twin, arch, kernel, problem):
    tolerance = 100 * np.finfo(problem["dtype"]).eps
    np.testing.assert_allclose(run(problem, kernel, arch), expected(problem), atol=tolerance)
