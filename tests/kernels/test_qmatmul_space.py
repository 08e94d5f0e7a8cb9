"""What `qmatmul` and the other built-in spaces offer on AMD. Nothing is compiled."""

import itertools

import pytest

from autotune.expr import evaluate, fold
from autotune.family import Gemm
from autotune.space.catalogue import arch_facts, listed_archs, vendor_of
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space
from tests.amd.cases import SPACE, variants_on
from tests.twin import plans

AMD_ARCHS = [arch for arch in listed_archs() if vendor_of(arch) == "amd"]
FAMILY = plans.family("qmatmul")


def problem(k, n):
    return {"type": "q4_0", "m": 99, "k": k, "n": n}


def test_the_incumbent_can_run_on_every_amd_arch():
    for arch in AMD_ARCHS:
        rule, offered = fold(SPACE.incumbent, arch_facts(arch)), variants_on(arch)
        conditions = Conditions(SPACE, arch_facts(arch), {})
        for case in (
            problem(k, n) for k in (32, 2048, 3072, 4096, 5120) for n in (1, 8, 9, 17, 33, 65, 9999)
        ):
            assert conditions.admits(offered[evaluate(rule, case)], tuple(case.values())), (arch, case)


@pytest.mark.parametrize("arch", ["gfx906", "gfx942", "gfx1100"])
def test_the_incumbent_mat_vec_keeps_most_lanes_busy(arch):
    rule = fold(SPACE.incumbent, arch_facts(arch))
    for k in range(768, 32769, 256):
        params = variants_on(arch)[evaluate(rule, problem(k, 1))].params
        launch = FAMILY.plan(problem(k, 1), params, plans.target_of(arch)).steps[1]
        # A block has four waves, of which `split` share a row. A lane takes 32 of k at a step.
        step = 32 * launch.block[0] * params["split"] // 4
        busy = k / (-(-k // step) * step)
        assert busy == 1 if k & (k - 1) == 0 else busy > 0.6, k


@pytest.mark.parametrize("arch", ["gfx906", "gfx1012", "gfx1030"])
def test_archs_without_matrix_cores_have_tile_widths_from_8(arch):
    assert {each.params.get("tile_n") for each in variants_on(arch).values()} == {None, 8, 16, 32, 64}


@pytest.mark.parametrize(
    ("arch", "libraries"),
    [("gfx1030", ["default"]), ("gfx1100", ["default", "lt"]), ("gfx942", ["default", "lt"])],
)
def test_blas_is_offered_with_both_output_types_in_each_library_that_the_arch_has(arch, libraries):
    calls = {
        (step.library, step.result)
        for variant in variants_on(arch).values()
        for step in FAMILY.plan(problem(256, 9), variant.params, plans.target_of(arch)).steps
        if isinstance(step, Gemm)
    }
    assert calls == {(library, result) for library in libraries for result in ("float16", "float32")}


@pytest.mark.parametrize("name", ["qmatmul", "attention", "batched_matmul"])
@pytest.mark.parametrize("arch", ["gfx906", "gfx942", "gfx1030", "gfx1100"])
def test_every_kind_of_amd_kernel_has_parameters_to_search(name, arch):
    space = load_space(name)
    conditions = Conditions(space, arch_facts(arch), {})
    offered = {each.name for each in space.variants if conditions.suits_arch(each)}
    searchable = {}
    for template in space.templates:
        for values in itertools.product(*template.grid.values()):
            variant = template.variant(dict(zip(template.grid, values, strict=True)))
            kind = variant.params["kernel"], variant.params.get("wave")
            if variant.name in offered and conditions.suits_arch(variant) and kind[0] != "blas":
                searchable[kind] = searchable.get(kind) or bool(template.search)
    # With matrix cores, attention's `tile` is only a baseline for small problems.
    if arch_facts(arch)["arch.matrix_f16"]:
        searchable.pop(("tile", None), None)
    assert searchable and all(searchable.values()), searchable
