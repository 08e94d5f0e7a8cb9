"""The operands and references, against gguf's dequantisation and plain NumPy."""

import gguf
import numpy as np
import pytest

from autotune.runners.ggml.api import Api
from autotune.runners.ggml.attention import attention
from autotune.runners.ggml.blocks import Blocks
from autotune.runners.ggml.files import BuildFiles
from autotune.runners.ggml.memory import Context
from autotune.runners.ggml.products import dense, routed
from autotune.runners.ggml.tensor_types import find_types


@pytest.fixture(scope="module")
def build(llama_cpp):
    files = BuildFiles.find(llama_cpp)
    return Api(files), find_types(files, ["no_such_type"])


def whole(operand):
    """All of an operand's values, with NumPy's order of axes."""
    kind = gguf.GGMLQuantizationType[operand.type.upper()]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    head = np.frombuffer(operand.head.tobytes(), np.uint8)
    data = np.resize(head, operand.values // block_values * block_bytes)
    values = data.view(np.int32) if operand.type == "i32" else gguf.dequantize(data, kind).astype(np.float64)
    return values.reshape(operand.shape[::-1])


def assert_expects(case, output):
    np.testing.assert_allclose(np.resize(case.expected, output.shape), output, atol=1e-4)
    assert output.size == case.rows * case.expected.shape[1]


def test_types_are_found_by_name_past_retired_numbers(build):
    for name in ("F32", "Q4_K", "IQ4_XS", "BF16", "TQ2_0", "MXFP4"):
        kind, found = gguf.GGMLQuantizationType[name], build[1][name.lower()]
        assert (found.number, found.block_values, found.block_bytes) == (kind, *gguf.GGML_QUANT_SIZES[kind])


@pytest.mark.parametrize("name", ["f32", "f16", "q4_1", "q3_k", "iq3_s", "mxfp4"])
def test_a_dense_product_is_expected_in_full(build, name):
    case = dense(Blocks(build[0], build[1][name]), m=130, k=512, n=70)
    assert whole(case.weights[0]).std() > 0.4
    assert_expects(case, whole(case.inputs[0]) @ whole(case.weights[0]).T)


def test_each_token_goes_to_its_own_distinct_experts(build):
    case = routed(Blocks(build[0], build[1]["q8_0"]), m=61, k=64, n=300, experts=7, experts_used=3)
    weights, activations, ids = map(whole, (*case.weights, *case.inputs))
    assert all(len(set(each)) == 3 for each in ids)
    assert not np.array_equal(weights[0], weights[1])
    assert_expects(case, np.einsum("nemk,nk->nem", weights[ids], activations[:, 0]))


@pytest.mark.parametrize(("size", "value_size", "tensors"), [(32, 32, 2), (192, 128, 2), (576, 512, 1)])
def test_attention_is_expected_under_its_mask_with_shared_heads(build, size, value_size, tensors):
    case = attention(Blocks(build[0], build[1]["q8_0"]), head_size=size, heads=6, kv_heads=2, kv=50, n=10)
    cache = [whole(each).repeat(3, axis=1) for each in case.weights]
    assert len(cache) == tensors
    keys, values = cache[0], cache[-1][..., :value_size]
    queries, mask = map(whole, case.inputs)
    shares = np.exp(np.einsum("nhd,thd->nht", queries, keys) / np.sqrt(size) + mask[:10, None])
    assert (shares == 0).any()
    assert_expects(case, np.einsum("nht,thd->nhd", shares / shares.sum(axis=2, keepdims=True), values))


def test_no_graph_begins_at_the_address_of_an_earlier_one(build):
    context, addresses = Context(*build), set()
    for _ in range(1000):
        context.reset()
        addresses.add(context.tensor("f32", (8,)))
    assert len(addresses) == 1000
