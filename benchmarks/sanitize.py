"""Runs every qmatmul kernel once on ragged sizes, for compute-sanitizer to watch.

    autotune build qmatmul --arch sm_90 --out /tmp/binaries    # fills the cache, in parallel
    compute-sanitizer --tool memcheck python benchmarks/sanitize.py
    compute-sanitizer --tool racecheck python benchmarks/sanitize.py

Each array is an allocation of its own and of its exact size, so that a step past its end is seen.
"""

import argparse

from autotune.devices import open_device
from autotune.family import Launch
from autotune.family.binding import Binder
from autotune.family.sources import Sources
from autotune.runners.kernel.options import family_of
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space

# Three steps of the mat-vec, so that its ring wraps; and for the tiles, two in each direction or one ragged.
MATVEC, TILED = {"m": 9, "k": 8448}, {"m": 131, "k": 512}
BATCHES = [*range(1, 9), 19, 67]


def run(device, binder, family, problem, plan):
    sizes = {name: array.size_bytes for name, array in family.arrays(problem).items()} | dict(plan.scratch)
    addresses = {name: device.allocate(size) for name, size in sizes.items()}
    for name, values in family.inputs(problem).items():
        device.upload(addresses[name], values.expand())
    for step in plan.steps:
        if isinstance(step, Launch):
            binder.bind_step(step, addresses)()
    device.synchronize()
    for address in addresses.values():
        device.free(address)


def main():
    space = load_space("qmatmul")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", default=space.axes[0].values)
    parser.add_argument("--dtype", default="float32", help="of the activations and the outputs")
    options = parser.parse_args()
    types = options.types
    device, family, sources, seen = open_device(), family_of(space), Sources(), set()
    target = device.info.target
    conditions = Conditions(space, target.facts, {})
    with device.current():
        binder = Binder(device)
        for type_name in types:
            for variant in space.variants:
                for n in reversed(BATCHES):
                    problem = {
                        "type": type_name,
                        **(MATVEC if variant.params["kernel"] == "matvec" else TILED),
                        "n": n,
                    }
                    if conditions.admits(variant, tuple(problem.values())):
                        problem["dtype"] = options.dtype
                        plan = family.plan(problem, variant.params, target)
                        if new := {(sources(each), each.entry) for each in plan.kernels} - seen:
                            seen |= new
                            run(device, binder, family, problem, plan)
    print(f"ran {len(seen)} kernels of {len(types)} types on {device.info.name}")


if __name__ == "__main__":
    main()
