"""The source of `batched_matmul`'s GPU kernels on the CPU, with each vendor's lanes."""

import numpy as np
import pytest

from autotune.runners.protocol import CellError
from autotune.runners.worker import Worker
from tests.kernels.batched_matmul.cases import NAME, is_right, operands, problem_of, variants_for
from tests.twin.plans import Runs

pytestmark = pytest.mark.usefixtures("twin")

# m, n, k and a batch that is no multiple of any count of blocks. Rows are odd, whole words, or padded lines.
ODD, WORDS, LINES, LARGEST = (7, 5, 19, 37), (30, 22, 12, 7), (9, 16, 32, 35), (63, 61, 37, 3)
# In squares of 16: two by four with rows of whole lines, and three by three with odd rows.
WIDE, THREE_BY_THREE = (30, 60, 48, 5), (33, 44, 61, 3)


@pytest.fixture(scope="module")
def worker():
    worker = Worker(Runs)
    yield worker
    worker.stop()


def runs_right(worker, arch, name, type_name, sizes, edit=("", "")):
    problem = problem_of(type_name, *sizes)
    given = operands(problem)
    if type_name == "f16":
        # Each follows a row's end, and must spoil only its own sums.
        given["a"][1, 1, 0], given["b"][2, 0, 0] = np.nan, np.inf
    params = variants_for(arch, problem)[name]
    return is_right(worker.call("run", NAME, problem, params, arch, 1, edit, given, limit_s=60)["c"], **given)


@pytest.mark.parametrize("type_name", ["int8", "f16"])
@pytest.mark.parametrize(
    ("arch", "name", "sizes"),
    [
        ("sm_90", "plain2_8k_t128", ODD),
        ("sm_90", "mma_24k_t256", LINES),
        ("sm_75", "mma_8k_t128", LARGEST),
        ("sm_90", "patch2_direct_24k_t128", WIDE),
        ("sm_90", "patch1_direct_8k_t256", THREE_BY_THREE),
        ("sm_75", "patch2_staged_8k_t128", LARGEST),
        ("gfx906", "plain4_24k_t256", LARGEST),
        ("gfx908", "mfma_4x4x4_16b_8k", ODD),
        ("gfx90a", "mfma_16x16x4_4b_24k", WORDS),
        ("gfx942", "mfma_32x32x4_2b_8k", LARGEST),
        ("gfx942", "mfma_8k_t128", LINES),
        ("gfx950", "mfma_24k_t256", LARGEST),
        ("gfx1100", "wmma_8k_t128", WORDS),
        ("gfx1151", "wmma_24k_t256_w64", ODD),
        ("gfx1201", "wmma_8k_t256", ODD),
        ("gfx1201", "wmma_8k_t256_w64", LINES),
        ("gfx1250", "wmma_8k_t128", ODD),
    ],
)
def test_a_variant_matches_numpy(worker, arch, name, type_name, sizes):
    assert runs_right(worker, arch, name, type_name, sizes)


@pytest.mark.parametrize(
    ("arch", "name", "type_name", "sizes", "old", "new"),
    [
        ("gfx908", "mfma_4x4x4_16b_8k", "int8", ODD, "lane / SIZE % BLOCKS", "lane % BLOCKS"),
        ("gfx90a", "mfma_16x16x4_4b_24k", "f16", WORDS, "SIZE == 16 ? i / 4", "SIZE == 16 ? lane / 16"),
        ("gfx942", "mfma_32x32x4_2b_8k", "int8", LARGEST, "i / 4 % 4 * 8", "i / 4 % 4 * 4"),
        # The products that do not fill an instruction's blocks are left out.
        ("gfx908", "mfma_4x4x4_16b_8k", "int8", ODD, "CEIL_DIV(group.count, BLOCKS)", "group.count / BLOCKS"),
        ("gfx1201", "wmma_8k_t256", "int8", ODD, "byte == LAST ? LAST_MASK", "byte == LAST ? ~0u"),
        ("sm_90", "mma_24k_t256", "f16", LINES, "cp_async_wait<0>();", ""),
        ("sm_90", "patch2_direct_24k_t128", "f16", WIDE, "DIRECT ? 2 : 8", "8"),
    ],
)
def test_a_wrong_lane_map_edge_or_wait_gives_a_wrong_result(worker, arch, name, type_name, sizes, old, new):
    assert not runs_right(worker, arch, name, type_name, sizes, (old, new))


def test_a_whole_group_at_the_end_of_the_batch_is_caught(worker):
    with pytest.raises(CellError, match="Segmentation fault"):
        runs_right(worker, "gfx908", "mfma_4x4x4_16b_8k", "int8", ODD, ("MIN(size, batch - first)", "size"))
