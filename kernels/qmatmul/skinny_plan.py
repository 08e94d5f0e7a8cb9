"""The launch of the `skinny` variants, which multiply few columns in one kernel. See gpu/skinny/layout.h."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autotune.errors import AutotuneError
from autotune.family import Launch, Params, Plan, Problem, Target, TensorMap

from .clusters import most_clusters
from .operands import element_types
from .quants import LAYOUTS, typed_kernel

_SOURCE = Path(__file__).parent / "gpu" / "skinny" / "skinny.cu"
# The sizes of cluster that leave few multiprocessors idle.
_SPLITS = (1, 2, 3, 4, 8)
# The most shared memory of a block, and the least that keeps a second block off its multiprocessor.
_MOST_SHARED_BYTES, _EXCLUSIVE_SHARED_BYTES = 227 << 10, 114 << 10
# The mbarriers and the zeros.
_FIXED_SHARED_BYTES = 1280
_SCHEDULERS = 4
_BYTES_PER_US = 2.9e6


class _Pipeline(NamedTuple):
    """How a block's warps keep the memory busy."""

    # Whether a stage is refilled only when the next one has arrived (ring.h).
    late_refill: bool
    most_warps: int
    fewest_warps: int
    # The warps that must be at work to keep enough loads in flight.
    enough_warps: int


# These types were faster with late refill on an H100, for one column and at least `_LARGE_WEIGHTS` weights.
_LATE_PIPELINES = {
    **dict.fromkeys(("q2_K", "q6_K", "iq1_s", "iq2_xs", "iq2_s", "iq3_xxs"), _Pipeline(True, 16, 16, 12)),
    **dict.fromkeys(
        ("q4_0", "q4_1", "q5_0", "q5_1", "q3_K", "q4_K", "q5_K", "iq4_nl", "iq4_xs", "mxfp4", "nvfp4"),
        _Pipeline(True, 24, 20, 16),
    ),
}
_LARGE_WEIGHTS = 1 << 25


class _Costs(NamedTuple):
    """Microseconds, fitted on an H100 so that the cheapest division is most often the fastest."""

    # For each slice of the busiest scheduler, and for each warp that a step lacks of `enough_warps`.
    slice: float
    lacking_warp: float
    # For each batch of a warp's loads of activations, and for each of the block's tasks (staging.h).
    batch: float
    task: float
    # For each part of a tile, each term of its sum, and each column that a scheduler sends to another block.
    part: float
    term: float
    send: float
    # The shares by which the weights stream slower without a cluster, and with one part to a tile.
    no_cluster: float
    one_part: float


_COSTS = {
    "int8": _Costs(0.069, 0.019, 0.38, 0.0002, 0.013, 0.0072, 0.0087, 0.0146, 0.0054),
    "f16": _Costs(0.146, 0.022, 0.094, 0.0058, 0.014, 0.0084, 0.0021, 0.0007, 0.0078),
}


@dataclass(frozen=True)
class _Division:
    """One way to divide a product among blocks and warps. `slices` and `tiles` are those of a block."""

    split: int
    waves: int
    warps: int
    slices: int
    tile_rows: int
    all_tiles: int
    tiles: int
    parts: int

    @property
    def steps(self) -> int:
        """Return the most slices that a warp may multiply."""
        return math.ceil(self.tiles * self.parts / self.warps) * math.ceil(self.slices / self.parts)


@lru_cache(maxsize=1 << 16)
def _balance(tiles: int, parts: int, slices: int, warps: int, enough: int) -> tuple[int, int]:
    """Return two measures of how evenly a block's slices are divided.

    The first is the number of slices that its busiest warp scheduler multiplies. The second is the number of
    warps by which a step falls short of `enough` active ones, summed over the steps.
    """
    units = np.arange(tiles * parts)
    lengths = slices // parts + (units % parts < slices % parts)
    by_warp = np.bincount(units % warps, lengths)
    at_work = (by_warp[:, None] > np.arange(by_warp.max())).sum(axis=0)
    by_scheduler = np.bincount(units % warps % _SCHEDULERS, lengths)
    return int(by_scheduler.max()), int(np.maximum(enough - at_work, 0).sum())


class _Product:
    """The sizes that follow from a problem and a variant."""

    def __init__(self, problem: Problem, params: Params) -> None:
        self.m, self.k, self.n, self.params = problem["m"], problem["k"], problem["n"], params
        self.layout, self.int8 = LAYOUTS[problem["type"]], params["operation"] == "int8"
        self.most_rows, self.slice_k = (8, 512) if self.int8 and self.n == 1 else (16, 256)
        self.slices, self.ragged_k = math.ceil(self.k / self.slice_k), self.k % 256 != 0
        self.row_bytes = self.layout.row_bytes(self.k)
        self.bundle = 16 // math.gcd(16, self.row_bytes)
        alignment = math.gcd(16, self.layout.block_bytes if self.ragged_k else self.layout.row_bytes(256))
        self.pitch = 16 * (math.ceil((self.layout.row_bytes(self.slice_k) + 16 - alignment) / 16) | 1)
        self.columns = 1 << (self.n - 1).bit_length() if self.int8 else 8 * math.ceil(self.n / 8)
        self.converts_x = self.int8 or element_types(problem)[0] != "float16"
        bytes_of_256 = 336 if self.int8 else 580 if self.converts_x else 576
        self.x_slice_bytes = self.columns * bytes_of_256 * self.slice_k // 256
        self.pipeline = _Pipeline(False, params["warps"], min(params["warps"], 12), 8)
        # A search's other values of `warps` and `stages` are taken as they are.
        is_default = (params["warps"], params["stages"]) == (16, 2)
        if is_default and self.columns == 1 and self.m * self.k >= _LARGE_WEIGHTS:
            self.pipeline = _LATE_PIPELINES.get(problem["type"], self.pipeline)

    def stages(self, each: _Division) -> int:
        return int(min(self.params["stages"], each.steps))

    def tasks(self, each: _Division) -> int:
        """Return the number of times that a block converts 256 activations."""
        return int(each.slices * self.n * self.slice_k // 256)

    def active_warps(self, each: _Division) -> int:
        """Return the number of warps that have weights to multiply."""
        return min(each.warps, each.tiles * each.parts)

    def offsets(self, each: _Division) -> tuple[int, int, int]:
        """Return where the sums and the rings start in shared memory, and where the rings end."""
        sums_at = self.layout.codebook_bytes + _FIXED_SHARED_BYTES + each.slices * self.x_slice_bytes
        sums = math.ceil(each.tiles / each.split) * each.split * each.parts * self.most_rows * self.columns
        rings_at = math.ceil((sums_at + 4 * sums) / 128) * 128
        rows = self.active_warps(each) * self.stages(each) * self.most_rows
        # A decoder may read one word past its block.
        return sums_at, rings_at, rings_at + rows * self.pitch + 4

    def divisions(self, waves: int, warps: int, target: Target) -> Iterator[_Division]:
        bundles = self.m // self.bundle
        for split in _SPLITS:
            clusters, slices = waves * most_clusters(split, target), math.ceil(self.slices / split)
            tiles = math.ceil(math.ceil(bundles / self.most_rows) * self.bundle / clusters)
            # Short tiles spread the rows over all the clusters. For a small matrix that costs more than it
            # gains, since each cluster reads all of x.
            rows = math.ceil(bundles / (tiles * clusters // self.bundle)) if tiles > 1 else self.most_rows
            all_tiles = math.ceil(bundles / rows) * self.bundle
            for parts in range(1, min(self.slices // split, warps) + 1):
                yield _Division(split, waves, warps, slices, rows, all_tiles, tiles, parts)

    def cost_us(self, each: _Division) -> float:
        """Return the part of the time that depends on the division."""
        costs, enough = _COSTS[self.params["operation"]], self.pipeline.enough_warps
        busiest, lacking = _balance(each.tiles, each.parts, each.slices, each.warps, enough)
        batches = math.ceil(self.tasks(each) / self.active_warps(each) / (4 if self.columns == 1 else 8))
        sent = self.columns * math.ceil(each.tiles * each.parts / _SCHEDULERS) * (each.split > 1)
        slowdown = costs.no_cluster * (each.split == 1) + costs.one_part * (each.parts == 1)
        return float(
            costs.slice * busiest
            + costs.lacking_warp * lacking
            + costs.batch * batches
            + costs.task * self.tasks(each) * (1 if self.converts_x else 0.5)
            + (costs.part + costs.term * each.split) * each.parts
            + costs.send * sent
            + slowdown * self.m * self.row_bytes / _BYTES_PER_US / each.waves
        )

    def best_division(self, target: Target) -> _Division:
        """Return the fastest division that fits in shared memory.

        If one wave does not fit, it tries more waves, and only then fewer warps than the pipeline wants.
        """
        wanted_split, most_warps = self.params["split"], self.pipeline.most_warps
        for fewest_warps, power in itertools.product((self.pipeline.fewest_warps, 4), range(27)):
            fitting = [
                each
                for warps in range(most_warps, fewest_warps - 1, -4)
                for each in self.divisions(1 << power, warps, target)
                if self.offsets(each)[-1] <= _MOST_SHARED_BYTES
            ]
            if fitting:
                return min(fitting, key=lambda each: (each.split != wanted_split, self.cost_us(each)))
        raise AutotuneError(f"{self.n} columns of k = {self.k} do not fit in a cluster's shared memory.")

    def sizes(self, each: _Division) -> np.void:
        """Return the kernel's struct Sizes."""
        words = [self.m, self.k, self.row_bytes, self.bundle.bit_length() - 1]
        words += [each.tile_rows, each.all_tiles, each.tiles, each.slices, -self.slices % each.split]
        words += [self.stages(each), *self.offsets(each)[:2]]
        for divisor in (self.n, each.split, each.parts):
            words += [divisor, math.ceil(2**16 / divisor)]
        return np.void(np.array(words, "<u4").tobytes())


def plan(problem: Problem, params: Params, target: Target) -> Plan:
    product, (x_type, y_type) = _Product(problem, params), element_types(problem)
    if product.m % product.bundle:
        raise AutotuneError(f"For this type and k, skinny needs m to be a multiple of {product.bundle}.")
    # q8_0 decodes so quickly that the last slices of a large matrix wait for memory (ring.h).
    waits_at_end = problem["type"] == "q8_0" and product.m * product.row_bytes >= 40e6
    kernel = typed_kernel(
        _SOURCE,
        "skinny",
        problem["type"],
        INT8=product.int8,
        X_ELEMENT=x_type.upper(),
        ELEMENT=y_type.upper(),
        COLUMNS=product.columns,
        RAGGED_K=product.ragged_k,
        PREFETCH_TAIL=product.columns == 1 and waits_at_end,
        LATE_REFILL=product.pipeline.late_refill,
        STAGES=params["stages"],
        MOST_WARPS=max(16, product.pipeline.most_warps),
        CODEBOOK_BYTES=product.layout.codebook_bytes,
    )
    each = product.best_division(target)
    shape = product.m // product.bundle, product.bundle * product.row_bytes // 4
    w = TensorMap("w", 4, shape, (each.tile_rows, product.pitch // 4))
    grid = each.split, math.ceil(each.all_tiles / each.tiles)
    # Warps without weights still help to convert the activations.
    threads = 32 * min(each.warps, max(each.tiles * each.parts, product.tasks(each) // 2))
    # Sharing a multiprocessor, the next launch would prefetch too early, and be placed unevenly.
    shared_bytes = max(product.offsets(each)[-1], _EXCLUSIVE_SHARED_BYTES * (each.steps > 1))
    arguments = [w, "x", "y", product.sizes(each)]
    return Plan([Launch(kernel, arguments, grid, (threads,), shared_bytes, overlap=True, cluster=each.split)])
