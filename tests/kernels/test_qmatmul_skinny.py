"""The `skinny` variants of `qmatmul`. The twin runs blocks one by one, so only a GPU tests the clusters."""

import itertools
from dataclasses import replace

import gguf
import numpy as np
import pytest

from autotune import AutotuneError
from autotune.devices import open_device
from autotune.family.binding import Binder
from autotune.space.conditions import Conditions
from kernels.qmatmul import skinny_plan
from kernels.qmatmul.quants import LAYOUTS, random_blocks
from tests.amd.cases import SPACE
from tests.twin import plans

FAMILY, H100 = plans.family("qmatmul"), plans.target_of("sm_90", 132)
VARIANTS = {each.params["operation"]: each for each in SPACE.variants if each.params["kernel"] == "skinny"}


def operands(type_name, m, k, n, dtype):
    """No row repeats."""
    random = np.random.default_rng([m, k, n])
    w = random_blocks(type_name, m * k // LAYOUTS[type_name].block_weights, random).reshape(m, -1)
    problem = {"type": type_name, "m": m, "k": k, "n": n, "dtype": dtype}
    return problem, {"w": w, "x": random.standard_normal((n, k), dtype=np.float32).astype(dtype)}


def worst_error(problem, inputs, y):
    """The normalised mean square error of the worst column of x."""
    w = gguf.dequantize(inputs["w"], gguf.GGMLQuantizationType[problem["type"].upper()])
    expected = np.float64(inputs["x"]) @ np.float64(w).T
    return np.max(np.mean((np.float64(y) - expected) ** 2, axis=1) / np.mean(expected**2, axis=1))


def in_twin(problem, inputs, operation, **options):
    params = {**VARIANTS[operation].params, "warps": 4, "split": 1}
    return plans.run("qmatmul", problem, params, "sm_90", 2, inputs=inputs, **options)["y"]


@pytest.mark.usefixtures("twin")
@pytest.mark.parametrize(
    ("type_name", "k", "n", "dtype", "operation"),
    [
        ("q4_0", 4384, 3, "float32", "int8"),
        ("q4_0", 1312, 11, "float16", "f16"),
        ("q5_0", 1312, 1, "float32", "int8"),
        ("q5_0", 800, 5, "float16", "f16"),
        ("q4_K", 2304, 1, "float16", "int8"),
        ("q6_K", 1280, 19, "bfloat16", "f16"),
        ("q6_K", 1280, 1, "float32", "int8"),
        ("iq3_xxs", 768, 2, "bfloat16", "int8"),
        ("mxfp4", 800, 1, "float32", "int8"),
        ("nvfp4", 1344, 2, "float16", "int8"),
        ("iq4_xs", 1280, 5, "float32", "f16"),
    ],
)
def test_the_twin_matches_gguf(type_name, k, n, dtype, operation):
    problem, inputs = operands(type_name, 80, k, n, dtype)
    limit = 1e-6 if operation == "f16" and dtype != "bfloat16" else 1e-4
    assert worst_error(problem, inputs, in_twin(problem, inputs, operation)) < limit


@pytest.mark.usefixtures("twin")
def test_f16_products_keep_the_range_of_float32_activations():
    problem, inputs = operands("iq4_xs", 16, 768, 5, "float32")
    inputs["x"] *= np.float32([[1e-30], [1e-8], [1], [1e8], [1e30]])
    inputs["x"][2, :256] = 0
    assert worst_error(problem, inputs, in_twin(problem, inputs, "f16")) < 1e-6


@pytest.mark.usefixtures("twin")
def test_the_twin_notices_a_stage_that_is_not_waited_for():
    problem, inputs = operands("q4_K", 16, 1024, 2, "float32")
    y = in_twin(
        problem,
        inputs,
        "int8",
        edit=("mbarrier_wait(barriers + 8 * stage, slices_done / STAGES % 2);", "if (0) {}"),
    )
    assert not worst_error(problem, inputs, y) < 1


@pytest.mark.usefixtures("twin")
def test_the_prefetch_that_only_large_matrices_get_leaves_the_product_right():
    problem, inputs = operands("q8_0", 80, 8192, 1, "float32")
    y = in_twin(problem, inputs, "int8", edit=("if (PREFETCH_TAIL && ", "if ("))
    assert worst_error(problem, inputs, y) < 1e-4


@pytest.mark.usefixtures("twin")
@pytest.mark.parametrize(("type_name", "warps"), [("q6_K", 16), ("mxfp4", 20)])
def test_the_late_refill_that_only_large_matrices_get_leaves_the_product_right(type_name, warps, monkeypatch):
    problem, inputs = operands(type_name, 80, 16640, 1, "float32")
    params = {**VARIANTS["int8"].params, "split": 1}
    monkeypatch.setattr(skinny_plan, "_LARGE_WEIGHTS", 0)
    plan = skinny_plan.plan(problem, params, plans.target_of("sm_90", 2))
    assert plan.kernels[0].defines["LATE_REFILL"] and plan.steps[0].block[0] >= 32 * warps
    monkeypatch.setattr(FAMILY, "plan", lambda *_: plan)
    y = plans.run("qmatmul", problem, params, "sm_90", 2, inputs=inputs)["y"]
    assert worst_error(problem, inputs, y) < 1e-4


@pytest.mark.parametrize("type_name", ["q8_0", "iq2_s", "mxfp4"])
def test_the_largest_problems_that_a_variant_admits_fit_in_shared_memory(type_name):
    conditions = Conditions(SPACE, H100.facts, {})
    largest = [
        ("int8", 1, 131072),
        ("int8", 4, 131072),
        ("f16", 8, 65536),
        ("f16", 16, 32768),
        ("f16", 32, 16384),
    ]
    for (operation, n, k), m, stages in itertools.product(largest, (16, 262144), (2, 4)):
        variant = replace(
            VARIANTS[operation], requires=VARIANTS[operation].runs_when or VARIANTS[operation].requires
        )
        assert conditions.admits(variant, (type_name, m, k, n))
        assert not conditions.admits(variant, (type_name, m, k + 256, n))
        params = {**VARIANTS[operation].params, "stages": stages}
        (launch,) = FAMILY.plan({"type": type_name, "m": m, "k": k, "n": n}, params, H100).steps
        assert launch.shared_bytes <= H100.facts["arch.shared_bytes"] and launch.grid[1] < 65536


def test_a_part_of_a_bundle_of_rows_is_refused():
    with pytest.raises(AutotuneError, match="multiple of 8"):
        FAMILY.plan({"type": "q6_K", "m": 12, "k": 256, "n": 1}, VARIANTS["int8"].params, H100)


@pytest.mark.parametrize("type_name", LAYOUTS)
def test_a_hopper_card_matches_gguf_with_every_size_of_cluster(gpu, type_name):
    card = open_device(gpu)
    if card.info.target.arch != "sm_90":
        pytest.skip("needs sm_90")
    k = 17 * 256 + LAYOUTS[type_name].block_weights % 256
    with card.current():
        binder = Binder(card)
        for operation, n, dtype in [("int8", 1, "float32"), ("f16", 11, "float16")]:
            problem, inputs = operands(type_name, 2256, k, n, dtype)
            arrays = {**inputs, "y": np.empty((n, 2256), dtype)}
            addresses = {name: card.allocate(each.nbytes) for name, each in arrays.items()}
            for split in (1, 2, 3, 4, 8):
                arrays["y"][:] = np.nan
                for name, each in arrays.items():
                    card.upload(addresses[name], each)
                plan = FAMILY.plan(problem, {**VARIANTS[operation].params, "split": split}, card.info.target)
                assert plan.steps[0].cluster == split
                binder.bind(plan, addresses)()
                card.download(arrays["y"], addresses["y"])
                assert worst_error(problem, inputs, arrays["y"]) < 1e-4, (operation, split)
            for address in addresses.values():
                card.free(address)
    card.close()
