"""Where each matrix instruction keeps its 16 x k operands and 16 x 16 sums.

The kernels go from a lane to its elements. These go the other way, as AMD's matrix instruction calculator
does, so that the same slip is unlikely in both.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LaneMap:
    wave_size: int
    k: int
    # The lanes that hold A[i][k], which are also those of B[k][i], and the byte in each.
    operand: Callable[[int, int], tuple[Iterable[int], int]]
    # The lane and the register of D[i][j].
    sum: Callable[[int, int], tuple[int, int]]

    def operand_table(self):
        """For each lane and byte, i * k + the index along k."""
        places = {(i, k): self.operand(i, k) for i in range(16) for k in range(self.k)}
        return self._table(
            {(lane, at): i * self.k + k for (i, k), (lanes, at) in places.items() for lane in lanes}
        )

    def sum_table(self):
        """For each lane and register, i * 16 + j."""
        return self._table({self.sum(i, j): i * 16 + j for i in range(16) for j in range(16)})

    def _table(self, held):
        width = len(held) // self.wave_size
        return np.array([[held[lane, at] for at in range(width)] for lane in range(self.wave_size)], np.int32)


def _mfma(depth):
    run = depth // 4
    return LaneMap(
        64, depth, lambda i, k: ([16 * (k // run) + i], k % run), lambda i, j: (16 * (i // 4) + j, i % 4)
    )


def _rdna3(wave):
    rows = wave // 16
    return LaneMap(
        wave, 16, lambda i, k: (range(i, wave, 16), k), lambda i, j: (16 * (i % rows) + j, i // rows)
    )


def _rdna4_lane(index):
    return 32 * (index // 4 % 2) + 16 * (index // 8)


LANE_MAPS = {
    "mfma_i32_16x16x16i8": _mfma(16),
    "mfma_i32_16x16x32_i8": _mfma(32),
    "wmma_i32_16x16x16_iu8_w32": _rdna3(32),
    "wmma_i32_16x16x16_iu8_w64": _rdna3(64),
    "wmma_i32_16x16x16_iu8_w32_gfx12": LaneMap(
        32, 16, lambda i, k: ([16 * (k // 8) + i], k % 8), lambda i, j: (16 * (i // 8) + j, i % 8)
    ),
    "wmma_i32_16x16x16_iu8_w64_gfx12": LaneMap(
        64, 16, lambda i, k: ([_rdna4_lane(k) + i], k % 4), lambda i, j: (_rdna4_lane(i) + j, i % 4)
    ),
}
