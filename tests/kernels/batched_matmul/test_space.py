"""Which variants of `batched_matmul` are offered where."""

import itertools

import pytest

from autotune.expr import evaluate, fold
from autotune.space.catalogue import arch_facts, listed_archs
from tests.kernels.batched_matmul.cases import NAME, SPACE, problem_of, variants_for
from tests.twin import plans

MULTI_BLOCK = {"mfma_4x4x4_16b", "mfma_16x16x4_4b", "mfma_32x32x4_2b"}
CDNA = ["gfx908", "gfx90a", "gfx942", "gfx950"]


@pytest.mark.parametrize("type_name", ["int8", "f16"])
def test_multi_block_variants_are_offered_on_all_of_cdna_and_nowhere_else(type_name):
    for arch in [*listed_archs(), "gfx90c", "sm_70"]:
        kinds = {name.rpartition("_")[0] for name in variants_for(arch, problem_of(type_name, 4, 4, 4, 5))}
        assert kinds & MULTI_BLOCK == (MULTI_BLOCK if arch in CDNA else set()), arch


def test_patches_need_mma_and_over_16_rows_and_columns_and_direct_ones_whole_fours():
    def outputs(arch, m, n):
        names = variants_for(arch, problem_of("f16", m, n, 8, 9))
        return {name.split("_")[1] for name in names if name.startswith("patch")}

    assert outputs("sm_75", 17, 20) == {"staged", "direct"} and outputs("sm_90", 64, 62) == {"staged"}
    assert not any(outputs(*each) for each in [("sm_90", 16, 64), ("sm_70", 64, 64), ("gfx942", 64, 64)])


def test_blas_is_not_offered_where_cublas_refuses_it():
    def offered(arch, type_name, *sizes):
        return "blas" in variants_for(arch, problem_of(type_name, *sizes, 9))

    assert offered("sm_90", "int8", 5, 8, 12) and offered("sm_90", "f16", 5, 7, 9)
    assert not offered("sm_90", "int8", 8, 8, 6) and not offered("sm_90", "int8", 8, 6, 8)
    assert offered("gfx942", "int8", 5, 7, 9)


@pytest.mark.parametrize("arch", ["gfx906", "gfx942", "gfx950", "gfx1100", "sm_70", "sm_75"])
def test_the_incumbent_can_run_and_every_launch_fits_shared_memory(arch):
    facts, target = arch_facts(arch), plans.target_of(arch, 100)
    incumbent = fold(SPACE.incumbent, facts)
    for type_name, side, k in itertools.product(["int8", "f16"], [4, 15, 16, 32, 64], [4, 48, 61, 64]):
        problem = problem_of(type_name, side, side, k, 10**6)
        offered = variants_for(arch, problem)
        assert evaluate(incumbent, problem) == "blas" or "blas" not in offered
        assert evaluate(incumbent, problem) in offered
        for name in offered.keys() - {"blas", "blaslt"}:
            [launch] = plans.family(NAME).plan(problem, offered[name], target).steps
            assert launch.shared_bytes <= facts["arch.shared_bytes"], (name, problem)
