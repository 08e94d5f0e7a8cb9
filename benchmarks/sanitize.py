"""Runs every qmatmul kernel once on ragged sizes, for compute-sanitizer to watch.

    python benchmarks/sanitize.py --compile    # fills the cache, in parallel
    compute-sanitizer --tool memcheck python benchmarks/sanitize.py
    compute-sanitizer --tool racecheck python benchmarks/sanitize.py

Each array is an allocation of its own and of its exact size, so that a step past its end is seen.
"""

import argparse
import itertools
import math
from contextlib import closing
from dataclasses import replace

from autotune.devices import open_compiler, open_device
from autotune.family import Launch
from autotune.family.binding import Binder
from autotune.family.sources import Sources
from autotune.runners.kernel.compilation import CompilerPool
from autotune.runners.kernel.options import family_of
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space

SPACE = load_space("qmatmul")
FAMILY = family_of(SPACE)
# The m and k of each kind of kernel. Rings wrap, and tiles come two in each direction or one ragged.
# A large matrix has its own `skinny` kernel.
SIZES = {"matvec": [(9, 8448)], "skinny": [(48, 8448), (8448, 8448)], "wgmma": [(131, 2304)]}
TILED = [(131, 512)]
BATCHES = [259, 67, 32, 19, 11, *range(8, 0, -1)]
# The `wgmma` variant chooses its tile by the problem's size, so each tile is asked for.
WGMMA_TILES = [*itertools.product((64, 128, 192), (16, 32, 64, 96, 128)), (128, 192), (128, 256)]
RAGGED_K = {
    "q4_0": 32,
    "q4_1": 32,
    "q5_0": 32,
    "q5_1": 32,
    "q8_0": 32,
    "iq4_nl": 32,
    "mxfp4": 32,
    "nvfp4": 64,
}


def cases(variant):
    """Yield a batch size and parameters for each kernel that the variant may have."""
    if variant.params["kernel"] == "wgmma":
        for turn, (tile_m, tile_n) in enumerate(WGMMA_TILES):
            yield tile_n - 3, {**variant.params, "tile_m": tile_m, "tile_n": tile_n, "split": 1 + turn % 3}
    elif variant.params["kernel"] == "skinny":
        # With few warps, each has enough slices for its ring to wrap.
        yield from ((n, {**variant.params, "warps": 4, "split": 1 + n % 2}) for n in BATCHES)
        # A large matrix's own kernel needs the default number of warps.
        yield 1, {**variant.params, "split": 2}
    else:
        yield from ((n, variant.params) for n in BATCHES)


def plans(target, options):
    """Return a problem and a plan for each kernel, and the kernels."""
    conditions, sources, found, seen = Conditions(SPACE, target.facts, {}), Sources(), [], set()
    for type_name, variant in itertools.product(options.types, SPACE.variants):
        if options.untuned and variant.runs_when:
            variant = replace(variant, requires=variant.runs_when)
        more_k = RAGGED_K.get(type_name, 0) if options.ragged_k else 0
        sizes = [(m, k + more_k) for m, k in SIZES.get(variant.params["kernel"], TILED)]
        for (m, k), (n, params) in itertools.product(sizes, cases(variant)):
            if conditions.admits(variant, (type_name, m, k, n)):
                problem = {"type": type_name, "m": m, "k": k, "n": n, "dtype": options.dtype}
                plan = FAMILY.plan(problem, params, target)
                if new := {(sources(each), each.entry) for each in plan.kernels} - seen:
                    seen |= new
                    found.append((problem, plan))
    return found, seen


def run(device, binder, problem, plan):
    sizes = {name: array.size_bytes for name, array in FAMILY.arrays(problem).items()} | dict(plan.scratch)
    addresses = {name: device.allocate(size) for name, size in sizes.items()}
    for name, values in FAMILY.inputs(problem).items():
        device.upload(addresses[name], values.expand())
    for step in plan.steps:
        if isinstance(step, Launch):
            binder.bind_step(step, addresses)()
    device.synchronize()
    for address in addresses.values():
        device.free(address)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("types", nargs="*", default=SPACE.axes[0].values)
    parser.add_argument("--dtype", default="float32", help="of the activations and the outputs")
    parser.add_argument("--ragged-k", action="store_true", help="k is no multiple of 256, if the type allows")
    parser.add_argument(
        "--untuned", action="store_true", help="also the variants that this arch does not tune"
    )
    parser.add_argument("--compile", action="store_true", help="only compile the kernels")
    options = parser.parse_args()
    device = open_device()
    target = device.info.target
    found, kernels = plans(target, options)
    if options.compile:
        with closing(CompilerPool(target, open_compiler(target).identity, 120)) as pool:
            pool.compile({source for source, _ in kernels}, math.inf, lambda *_: None)
        return
    with device.current():
        binder = Binder(device)
        for type_name, of_type in itertools.groupby(found, key=lambda each: each[0]["type"]):
            for problem, plan in of_type:
                run(device, binder, problem, plan)
            print(f"ran {type_name}", flush=True)
    print(f"ran {len(kernels)} kernels of {len(options.types)} types on {device.info.name}")


if __name__ == "__main__":
    main()
