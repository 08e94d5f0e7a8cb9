"""The space says what the real generators do."""

import itertools

import pytest

from autotune.expr import evaluate, fold
from autotune.space.catalogue import arch_facts
from autotune.space.workload import declared_workload
from tests.gimmik.cases import SPACE, generator_of, kernels_for, name_of, problem_of, yielded

# Unrolled and dense; dense only; dense with values enough for HIP; large; wider than 500; and none.
SAMPLE = ["quad-p2-M0", "pyr-p3-M0", "tet-p3-M0", "hex-p3-M132", "hex-p5-M132", "tet-p5-M132"]


@pytest.mark.parametrize(
    ("arch", "generator"),
    [
        *((arch, "ptx") for arch in ("sm_80", "sm_86", "sm_90", "sm_100", "sm_120")),
        *(("sm_90", "cuda"), ("gfx90a", "hip"), ("x86-64-v3", "c")),
    ],
)
def test_the_variants_are_what_gimmik_yields_and_the_incumbent_is_its_first(arch, generator):
    incumbent = fold(SPACE.incumbent, {**arch_facts(arch), **SPACE.features})
    widths = [(1, 512), (1, 528), (1, 520), (1, 514), (0, 513)]
    for turn, (operator, dtype, (aligned, n)) in enumerate(
        itertools.product(SAMPLE, ["float64", "float32"], widths)
    ):
        problem = problem_of(operator, generator, dtype, 1 if generator == "hip" else turn % 2, aligned, n)
        theirs = yielded(generator_of(problem), problem, arch)
        assert {each.name for each in kernels_for(problem, arch)} == set(theirs)
        assert evaluate(incumbent, problem) == [*theirs, "blas"][0]


@pytest.mark.parametrize(("beta", "distinct"), [(0, 10), (1, 14)])
def test_hip_kernels_that_repeat_a_source_are_left_out(beta, distinct):
    problem, first = problem_of("quad-p2-M0", "hip", beta=beta), {}
    for source, meta in generator_of(problem, rendering=True).kernels("float64"):
        first.setdefault(source, name_of("hip", meta))
    assert {each.name for each in kernels_for(problem, "gfx90a")} == set(first.values())
    assert len(first) == distinct


@pytest.mark.parametrize(("arch", "generators"), [("sm_90", {"cuda", "ptx"}), ("gfx942", {"hip"})])
def test_a_gpu_gets_every_element_and_order_with_both_types_and_betas(arch, generators):
    problems = [SPACE.problem(row) for row in declared_workload(SPACE, arch_facts(arch))]
    assert {each["generator"] for each in problems} == generators
    assert len({(each["dtype"], each["beta"]) for each in problems}) == 4
    kinds = {each["operator"].name.rpartition("-")[0] for each in problems}
    elements = itertools.product(["quad", "tri", "hex", "pri", "pyr", "tet"], range(2, 6))
    assert kinds == {"tensor", "blocks", "scattered", "dense", "large", *(f"{e}-p{p}" for e, p in elements)}
