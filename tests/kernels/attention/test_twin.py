"""The GPU kernels' source on the CPU. It runs in a worker, as a stray access is fatal."""

import numpy as np
import pytest

from autotune.runners.worker import Worker
from tests.kernels.attention import textbook
from tests.kernels.attention.cases import VARIANTS, offered, problem
from tests.twin import plans

pytestmark = pytest.mark.usefixtures("twin")

FAMILY = plans.family("attention")


@pytest.fixture(scope="module")
def run():
    worker = Worker(plans.Runs)

    def run(arch, name, case, compute_units, inputs, edit=("", "")):
        arguments = "attention", case, VARIANTS[name].params, arch, compute_units, edit, inputs
        return worker.call("run", *arguments, limit_s=120)["out"]

    yield run
    worker.stop()


def split_and_masked(name, head):
    """Two tiles of rows, the second nearly empty, and keys that end inside a step."""
    rows = VARIANTS[name].params["tile_rows"]
    return problem(head, rows // 3 + 2, max(3 * rows, 200) + 37, group=3, causal=1)


def errors(run, arch, name, case, compute_units, edit=("", "")):
    inputs = textbook.random_inputs(case)
    return textbook.errors(run(arch, name, case, compute_units, inputs, edit), inputs, case["causal"])


@pytest.mark.parametrize(
    ("arch", "name", "head"),
    [
        ("sm_90", "vector_r2k4_s4", 256),
        ("sm_90", "mma_16x64x2_f32_s2", 128),
        ("sm_90", "mma_128x64x1_f32_s2", 128),
        ("sm_75", "mma_128x32x1_f16_s2", 64),
        ("gfx906", "tile_32x32_s2", 128),
        ("gfx906", "vector_r2k4_s4", 256),
        ("gfx1030", "vector_r4k4_s4_w64", 256),
        ("gfx942", "mfma_64x32_f32_s2", 64),
        ("gfx1100", "wmma_64x32_f32_s2", 64),
        ("gfx1100", "wmma_32x32_f16_s2_w64", 256),
        ("gfx1201", "wmma_64x32_f16_s2", 128),
        ("gfx1201", "wmma_64x32_f32_s2_w64", 64),
        ("gfx1250", "wmma_64x32_f16_s2", 64),
    ],
)
def test_a_variant_matches_the_definition(run, arch, name, head):
    assert (name, head) in [(each, case["head"]) for each, case in offered(arch)]
    cases = [
        (split_and_masked(name, head), 6, ["attend", "combine"]),
        (problem(head, 3, 70, group=2, kv_heads=2), 1, ["attend"]),
        # The first queries see no key.
        (problem(head, 9, 5, causal=1), 1, ["attend"]),
    ]
    for case, compute_units, kernels in cases:
        plan = FAMILY.plan(case, VARIANTS[name].params, plans.target_of(arch, compute_units))
        assert [each.entry for each in plan.kernels] == kernels
        mean, peak = errors(run, arch, name, case, compute_units)
        assert mean < 1e-6 and peak < 2e-4, case


def test_heads_in_uneven_runs_and_many_splits_are_all_merged(run):
    # Two of these three heads fill a third of gfx906's cache.
    case, name = problem(64, 5, 2600, kv_heads=3, causal=1), "vector_r4k4_s8"
    attend, combine = FAMILY.plan(case, VARIANTS[name].params, plans.target_of("gfx906", 60)).steps
    assert attend.grid == (6, 41) and attend.arguments[-3] == 2 and combine.arguments[-1] > 1
    assert errors(run, "gfx906", name, case, 60)[0] < 1e-6


def test_many_like_keys_do_not_overflow_sums_in_f16(run):
    case = problem(64, 1, 2048)
    q, k = np.zeros((1, 1, 64), np.float16), np.zeros((1, 2048, 64), np.float16)
    found = run("sm_75", "mma_128x32x1_f16_s2", case, 0, {"q": q, "k": k, "v": k + 256})
    assert np.allclose(found, 256, rtol=0.01)


@pytest.mark.parametrize(
    ("arch", "name", "head", "old", "new"),
    [
        ("sm_90", "mma_16x64x2_f32_s2", 128, "x4.trans.shared", "x4.shared"),
        (
            "sm_90",
            "mma_16x64x2_f32_s2",
            128,
            "cp_async_wait<2 * STAGES - 2>",
            "cp_async_wait<2 * STAGES - 1>",
        ),
        ("sm_90", "vector_r2k4_s4", 256, "sums.scale(r, factor);", ""),
        ("gfx906", "tile_32x32_s2", 128, "key_of(0)) >= visible", "key_of(0)) > visible"),
        ("gfx942", "mfma_64x32_f32_s2", 64, "lane / 16 * 4 + i", "4 * i + lane / 16"),
        ("gfx942", "mfma_64x32_f32_s2", 64, "== thread() / 16 % 4", "== thread() / 32 % 2"),
        (
            "gfx1100",
            "wmma_64x32_f32_s2",
            64,
            "interleave<16>(pairs, a.word);",
            "interleave<16>(pairs, a.word), a.word[7] = a.word[6];",
        ),
        ("gfx1201", "wmma_64x32_f32_s2_w64", 64, "lane / 16 % 2 * 8 + lane / 32 * 4", "lane / 16 * 4"),
    ],
)
def test_a_planted_fault_is_caught(run, arch, name, head, old, new):
    # A NaN fails the comparison too.
    assert not errors(run, arch, name, split_and_masked(name, head), 6, (old, new))[0] < 1e-3
