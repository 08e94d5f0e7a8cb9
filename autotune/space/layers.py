"""The operations that a GGUF model runs for each token, as values of a space's axes."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.space.gguf_header import Header, read_header

# Two-dimensional, but looked up by row or convolved rather than multiplied.
_NOT_MULTIPLIED = re.compile(r"(token_embd|position_embd|token_types|conv1d|ssm_a)\b|norm|\.bias$")
_ATTENDING_BLOCK = re.compile(r"blk\.(\d+)\.attn_(?:output|out)\.weight")
_MATRIX_AXES = ("type", "m", "k")
_EXPERT_AXES = (*_MATRIX_AXES, "experts", "experts_used")
_ATTENTION_AXES = ("head_size", "heads", "kv_heads")


@dataclass(frozen=True)
class Layer:
    """One operation of a model, which a token passes `count` times."""

    values: Mapping[str, Any]
    count: int = 1
    # The output matrix takes only the last token of a prompt.
    is_output: bool = False
    # An expert's matrix in a space of dense products, where it stands for an operation that is not timed.
    is_expert: bool = False


def layers_for(axes: Collection[str], space: str, path: Path) -> list[Layer]:
    """Return the model's attention, its stacks of experts or its matrices, whichever the axes describe."""
    if set(_ATTENTION_AXES) <= set(axes):
        layers, what = list(_attention(read_header(path), path)), "blocks with attention"
    elif set(_EXPERT_AXES) <= set(axes):
        layers, what = list(_experts(read_header(path))), "experts. Use a space of dense products"
    elif set(_MATRIX_AXES) <= set(axes):
        layers, what = list(_matrices(read_header(path))), "weight matrices. Is it only a vocabulary?"
    else:
        raise AutotuneError(
            "--model needs a space with the axes type, m and k, or head_size, heads and kv_heads, and "
            f"{space} lacks them."
        )
    if not layers:
        raise AutotuneError(f"{path}: the file has no {what}{'' if what.endswith('?') else '.'}")
    return layers


def read_layers(path: Path) -> Counter[tuple[str, int, int]]:
    """Count each (type, m, k) that is multiplied for one token."""
    counts: Counter[Any] = Counter()
    for layer in layers_for(_MATRIX_AXES, "", path):
        counts[tuple(layer.values.values())] += layer.count
    return counts


def _matrices(header: Header) -> Iterator[Layer]:
    tied = not any(tensor.name == "output.weight" for tensor in header.tensors)
    used = _size(header.setting("expert_used_count"))
    for tensor in header.tensors:
        is_output = tensor.name == ("token_embd.weight" if tied else "output.weight")
        is_matrix = len(tensor.sizes) > 1 and min(tensor.sizes[:2]) > 1
        if is_matrix and (is_output or not _NOT_MULTIPLIED.search(tensor.name)):
            k, m, *stack = tensor.sizes
            is_expert = "_exps" in tensor.name and used > 0
            count = used if is_expert else math.prod(stack)
            yield Layer({"type": tensor.type_name, "m": m, "k": k}, count, is_output, is_expert)


def _experts(header: Header) -> Iterator[Layer]:
    used = _size(header.setting("expert_used_count"))
    for tensor in header.tensors:
        if used and "_exps" in tensor.name and len(tensor.sizes) == 3 and tensor.name.endswith(".weight"):
            k, m, experts = tensor.sizes
            yield Layer(dict(zip(_EXPERT_AXES, (tensor.type_name, m, k, experts, used), strict=True)))


def _attention(header: Header, path: Path) -> Iterator[Layer]:
    blocks = (int(match[1]) for each in header.tensors if (match := _ATTENDING_BLOCK.fullmatch(each.name)))
    for block in blocks:
        heads = _size(header.setting("attention.head_count"), block)
        kv_heads = _size(header.setting("attention.head_count_kv"), block) or heads
        head_size = _size(header.setting("attention.key_length"), block)
        head_size = head_size or _size(header.setting("embedding_length")) // max(heads, 1)
        if not heads or not head_size:
            raise AutotuneError(f"{path}: its header gives no count or size of heads for block {block}.")
        yield Layer({"head_size": head_size, "heads": heads, "kv_heads": kv_heads})


def _size(value: Any, block: int = 0) -> int:
    """Return a count that the header gives for all blocks or for each, or 0 if it gives none."""
    if isinstance(value, list):
        value = value[block] if block < len(value) else 0
    return value if isinstance(value, int) and value > 0 else 0
