"""How a block divides its shared memory, as the macros of gpu/wgmma/layout.h, and how TMA reads the rows."""

import math
from functools import cache

from autotune.errors import AutotuneError
from autotune.family import TensorMap

from ..quants import LAYOUTS

STEP = 256
# A multiprocessor has 228 KiB, of which the system takes 1 KiB for each block. 2 KiB are left for `pack`.
_SHARED_BYTES, _RESERVED_BYTES = 226 * 1024, 1024


def block_bytes(blocks: int) -> int:
    """Return the shared memory of each block, if exactly so many are to fit on a multiprocessor."""
    return _SHARED_BYTES // blocks // 128 * 128 - _RESERVED_BYTES


@cache
def macros(
    type_name: str, ragged_k: bool, tile_m: int, tile_n: int, blocks: int, stages: int
) -> dict[str, int]:
    """Return the macros of the deepest rings that fit, up to `stages` steps."""
    layout = LAYOUTS[type_name]
    step_bytes = layout.row_bytes(STEP)
    alignment = math.gcd(layout.block_bytes if ragged_k else step_bytes, 16)
    units = math.ceil((step_bytes + 16 - alignment) / 16)
    # An odd number of units spreads the rows over the banks. But a box must fill a multiple of 128 bytes, and
    # where rows start at odd addresses it may have only four.
    pitch = 16 * (units | 1 if alignment > 1 else units + units % 2)
    # Where only the run knows a block's alignment, a decoder may load one word past it. After a stage's last
    # row, that word must not be the next stage's, which TMA may be writing.
    skewed = alignment < 4 or layout.block_bytes % 2
    padding = 128 if skewed and step_bytes + 16 - alignment + 4 > pitch else 0
    x_stage_k = 256 if tile_n <= 32 else 128 if tile_n <= 96 else 64

    def shared_bytes(w_stages: int, x_stages: int) -> int:
        rings = (
            layout.codebook_bytes + w_stages * (tile_m * pitch + padding) + x_stages * 2 * x_stage_k * tile_n
        )
        return max(rings, 4 * tile_n * (tile_m + 4)) + 4 * tile_n + 16 * (w_stages + x_stages)

    fitting = [
        (w, x)
        for w in range(2, stages + 1)
        for x in range(2, stages * STEP // x_stage_k + 1)
        if shared_bytes(w, x) <= block_bytes(blocks)
    ]
    if not fitting:
        raise AutotuneError(
            f"{blocks} tiles of {tile_m} x {tile_n} in {type_name} do not fit in shared memory."
        )
    # While one stage of each ring is in use, the others are being loaded. The shorter reach limits both.
    w_stages, x_stages = max(fitting, key=lambda e: (min((e[0] - 1) * STEP, (e[1] - 1) * x_stage_k), *e))
    return {
        "TILE_M": tile_m,
        "TILE_N": tile_n,
        "BLOCKS": blocks,
        "RAGGED_K": ragged_k,
        "W_ALIGNMENT": alignment,
        "W_ELEMENT_BYTES": math.gcd(layout.block_bytes, 2),
        "W_PITCH": pitch,
        "W_PADDING": padding,
        "W_STAGES": w_stages,
        "X_STAGES": x_stages,
        "X_STAGE_K": x_stage_k,
        "CODEBOOK_BYTES": layout.codebook_bytes,
        "SHARED_BYTES": shared_bytes(w_stages, x_stages),
    }


def weight_maps(m: int, row_bytes: int, sizes: dict[str, int]) -> tuple[TensorMap, TensorMap, int]:
    """Return the maps of the whole and of the ragged bundles of rows, and log2 of a bundle's rows."""
    bundle, element = 16 // math.gcd(row_bytes, 16), sizes["W_ELEMENT_BYTES"]
    box = (sizes["TILE_M"] // bundle, sizes["W_PITCH"] // element)

    def tensor_map(bundles: int, rows: int) -> TensorMap:
        return TensorMap("w", element, (bundles, rows * row_bytes // element), box, (bundle * row_bytes,))

    ragged = tensor_map(math.ceil(m / bundle), m % bundle or bundle)
    return tensor_map(m // bundle, bundle) if m >= bundle else ragged, ragged, bundle.bit_length() - 1
