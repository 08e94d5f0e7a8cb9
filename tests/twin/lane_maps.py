"""Where each matrix instruction keeps its operands and sums.

Kernels go from a lane to its elements. These go the other way, as AMD's matrix instruction calculator
does, so that the same slip is unlikely in both. NVIDIA's follow the fragment figures of the PTX manual.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np

# From a block, a row and a column to the lanes that hold that element, and its index within each.
Places = Callable[[int, int, int], tuple[Iterable[int], int]]


@dataclass(frozen=True)
class LaneMap:
    """D[i][j] += A[i][k] * B[j][k] in each block. Types are "i8", "f16", "i32" and "f32"."""

    wave_size: int
    blocks: int
    m: int
    n: int
    k: int
    operand_type: str
    sum_type: str
    a: Places
    b: Places
    d: Places
    # Of every so many values in a lane's sums, only the first is used.
    sum_step: int = 1

    def tables(self):
        """For A, B and D: by lane and index, the element's place in its row-major array, or -1."""
        sums = self._table(self.d, self.m, self.n)
        spread = np.full((self.wave_size, sums.shape[1] * self.sum_step), -1, np.int32)
        spread[:, :: self.sum_step] = sums
        return self._table(self.a, self.m, self.k), self._table(self.b, self.n, self.k), spread

    def _table(self, places, rows, columns):
        held = {}
        for place, element in enumerate(product(range(self.blocks), range(rows), range(columns))):
            lanes, index = places(*element)
            held |= {(lane, index): place for lane in lanes}
        width = len(held) // self.wave_size
        return np.array([[held[lane, at] for at in range(width)] for lane in range(self.wave_size)], np.int32)


def _mfma(size, depth, blocks, *types):
    run = depth * size * blocks // 64
    # A lane holds four rows at a time. The lanes of a wave cover `side_by_side` blocks and `deep` such fours.
    side_by_side = -(-256 // size**2)
    deep = 64 // side_by_side // size

    def operand(block, i, k):
        return [i + size * (block + blocks * (k // run))], k % run

    def total(block, i, j):
        lane = j + size * (i // 4 % deep + deep * (block % side_by_side))
        return [lane], i % 4 + 4 * (i // (4 * deep) + size // (4 * deep) * (block // side_by_side))

    return LaneMap(64, blocks, size, size, depth, *types, operand, operand, total)


def _rdna3(wave, *types):
    rows = wave // 16

    def operand(_, i, k):
        return range(i, wave, 16), k

    def total(_, i, j):
        return [16 * (i % rows) + j], i // rows

    return LaneMap(wave, 1, 16, 16, 16, *types, operand, operand, total, 2 if types[1] == "f16" else 1)


def _rdna4(wave, *types):
    def by_eights(index, across):
        if wave == 32:
            return [16 * (index // 8) + across], index % 8
        return [32 * (index // 4 % 2) + 16 * (index // 8) + across], index % 4

    def operand(_, i, k):
        if types[0] == "i8":
            return by_eights(k, i)
        return ([16 * (k // 4 % 2) + i], k // 8 * 4 + k % 4) if wave == 32 else ([16 * (k // 4) + i], k % 4)

    return LaneMap(wave, 1, 16, 16, 16, *types, operand, operand, lambda _, i, j: by_eights(i, j))


def _gfx1250(depth, *types):
    """As Triton 3.6's linear layouts for WMMA version 3 have it: the calculator lacks this arch."""

    def operand(_, i, k):
        return [16 * (k // 8 % 2) + i], k // 16 * 8 + k % 8

    return LaneMap(
        32, 1, 16, 16, depth, *types, operand, operand, lambda _, i, j: ([16 * (i // 8) + j], i % 8)
    )


def _mma(m, depth, *types):
    run = 4 if types[0] == "i8" else 2

    def operand(rows):
        return lambda _, i, k: (
            [4 * (i % 8) + k // run % 4],
            run * (i // 8 + rows // 8 * (k // (4 * run))) + k % run,
        )

    def total(_, i, j):
        return [4 * (i % 8) + j // 2], 2 * (i // 8) + j % 2

    return LaneMap(32, 1, m, 8, depth, *types, operand(m), operand(8), total)


def _all():
    for size, depth, blocks in ((4, 4, 16), (16, 4, 4), (32, 4, 2), (16, 16, 1), (32, 8, 1)):
        for given, total in (("i8", "i32"), ("f16", "f32")):
            yield f"mfma_{total}_{size}x{size}x{depth}{given}", _mfma(size, depth, blocks, given, total)
    for size, depth in ((16, 32), (32, 16), (16, 64), (32, 32)):
        yield f"mfma_i32_{size}x{size}x{depth}_i8", _mfma(size, depth, 1, "i8", "i32")
    for size, depth in ((16, 32), (32, 16)):
        yield f"mfma_f32_{size}x{size}x{depth}_f16", _mfma(size, depth, 1, "f16", "f32")
    for wave, (given, total) in product((32, 64), (("i8", "i32"), ("f16", "f32"), ("f16", "f16"))):
        name = f"wmma_{total}_16x16x16_{given.replace('i8', 'iu8')}_w{wave}"
        yield name, _rdna3(wave, given, total)
        yield f"{name}_gfx12", _rdna4(wave, given, total)
    yield "mfma_f32_16x16x4f32", _mfma(16, 4, 1, "f32", "f32")
    yield "wmma_i32_16x16x64_iu8", _gfx1250(64, "i8", "i32")
    for total in ("f16", "f32"):
        yield f"wmma_{total}_16x16x32_f16", _gfx1250(32, "f16", total)
    for m, depth in ((8, 16), (16, 16), (16, 32)):
        yield f"m{m}n8k{depth}.row.col.s32.s8.s8.s32", _mma(m, depth, "i8", "i32")
    for depth, total in product((8, 16), ("f16", "f32")):
        yield f"m16n8k{depth}.row.col.{total}.f16.f16.{total}", _mma(16, depth, "f16", total)


LANE_MAPS = dict(_all())
