"""The operations that can be timed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from autotune.runners.ggml.attention import attention
from autotune.runners.ggml.case import Case
from autotune.runners.ggml.products import dense, routed
from autotune.runners.ggml.tensor_types import TensorType


@dataclass(frozen=True)
class Operation:
    # The axes besides `type`, which `case` takes by name after the type's `Blocks`.
    sizes: tuple[str, ...]
    # The one of them that is the length of a row of the weights.
    row: str
    case: Callable[..., Case]

    def why_invalid(self, sizes: Mapping[str, int], tensor_type: TensorType) -> str:
        """Return why the problem cannot exist, or nothing."""
        if not all(0 < size < 2**31 for size in sizes.values()):
            return "sizes must be positive and fit in 31 bits"
        if sizes[self.row] % tensor_type.block_values:
            return f"{self.row} must be a multiple of {tensor_type.block_values} for {tensor_type.name}"
        if sizes.get("experts_used", 1) > sizes.get("experts", 1):
            return "experts_used must be at most experts"
        if sizes.get("heads", 1) % sizes.get("kv_heads", 1):
            return "heads must be a multiple of kv_heads"
        return ""

    def need_bytes(self, sizes: Mapping[str, int], tensor_type: TensorType) -> int:
        """Return the least memory needed for the weights, the inputs, the output and its reference."""
        n = sizes["n"]
        if self.case is attention:
            cache = tensor_type.size_bytes(2 * sizes["head_size"] * sizes["kv_heads"] * sizes["kv"])
            return cache + n * (12 * sizes["head_size"] * sizes["heads"] + 2 * sizes["kv"])
        weights = tensor_type.size_bytes(sizes["m"] * sizes["k"] * sizes.get("experts", 1))
        return weights + n * (4 * sizes["k"] + 8 * sizes["m"] * sizes.get("experts_used", 1))


OPERATIONS = {
    "MUL_MAT": Operation(("m", "k", "n"), "k", dense),
    "MUL_MAT_ID": Operation(("m", "k", "n", "experts", "experts_used"), "k", routed),
    "FLASH_ATTN_EXT": Operation(("head_size", "heads", "kv_heads", "kv", "n"), "head_size", attention),
}
