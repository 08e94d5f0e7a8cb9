"""The variant that a table of batched_matmul chooses, beside strided-batched BLAS in the same run.

    python benchmarks/batched_matmul.py TABLE.json [--device cuda:0] [--csv TIMES.csv]

Both are checked against the reference, then timed afresh as a sweep times them, in rounds of random order. No
batch size here is in the space's workload, and few of the shapes are.
"""

import argparse
import itertools
import math
import random
from contextlib import closing

import numpy as np
import pandas as pd

from autotune import Lookup, load_table
from autotune.expr import evaluate
from autotune.runners import open_runner
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space
from autotune.space.model import VariantSpec

# As (m, n, k).
SHAPES = [
    *((size, size, size) for size in (4, 8, 12, 16, 32, 64, 11, 14, 27, 44, 52, 61)),
    *((8, 4, 8), (4, 12, 16), (16, 16, 8), (9, 8, 4), (6, 15, 7), (16, 12, 12)),
    *((8, 8, 64), (32, 16, 8), (16, 64, 64), (64, 64, 8), (48, 32, 64), (64, 64, 48), (21, 40, 36)),
]
BATCHES = [300, 2500, 20000, 200000]
MOST_BYTES = 1 << 30


def drawn_shapes(seed):
    """Any sizes, multiples of 8, where BLAS is at its best, and large ones."""
    draw = random.Random(seed)
    ranges = range(4, 65), range(8, 65, 8), range(48, 65)
    return [tuple(draw.choices(sizes, k=3)) for sizes in ranges for _ in range(15)]


def measured(space, table, runner, shapes, batches, rounds):
    """A row a problem. BLAS has no time where it cannot run, and the same time where it is the choice."""
    lookup, conditions = Lookup(table), Conditions(space, arch_facts(table.arch), {})
    variants = {each.name: each for each in space.variants}
    variants |= {e.name: VariantSpec(e.name, e.params, e.requires) for e in table.variants if e.params}
    sizes, choices = {}, {}
    for type_name, shape, batch in itertools.product(("f16", "int8"), shapes, batches):
        row = type_name, *shape, batch
        sizes[row] = batch * evaluate(space.features["product_bytes"], space.problem(row))
        if sizes[row] <= MOST_BYTES:
            choices[row] = lookup(*(space.problem(row)[axis.name] for axis in table.axes))
    runner.build([(row, variants[name]) for row, name in choices.items()], math.inf, lambda *_: None)

    for row, choice in choices.items():
        names = list({choice, "blas"} if conditions.admits(variants["blas"], row) else {choice})
        failures = runner.prepare(row, [variants[name] for name in names], math.inf)
        for name, error in failures.items():
            print(f"{name} failed on {row}: {error.detail}")
        samples = {name: [] for name in names if name not in failures}
        for _ in range(rounds):
            for name in random.sample(list(samples), len(samples)):
                samples[name].append(runner.sample(variants[name], math.inf).time)
        ours_us, blas_us = (np.median(samples.get(name, math.nan)) for name in (choice, "blas"))
        times = {"choice": choice, "bytes": sizes[row], "ours_us": ours_us, "blas_us": blas_us}
        yield {**space.problem(row), **times}


def summarise(times):
    times = times.assign(speed=times.blas_us / times.ours_us, gb_per_s=times.bytes / times.ours_us / 1000)
    both = times.dropna()
    small = both[both[["m", "n", "k"]].max(axis=1) <= 16]
    print(
        f"{len(times)} problems: {times.ours_us.isna().sum()} failed, BLAS cannot run "
        f"{times.blas_us.isna().sum()}, and it is the choice for {(times.choice == 'blas').sum()}"
    )
    print(f"our time over BLAS's: worst {1 / both.speed.min():.3f} (target on an H100: at most 1.03)")
    print(
        f"speed over BLAS's on the {len(small)} problems of sizes up to 16: geometric mean "
        f"{geometric_mean(small.speed):.2f} (target on an H100: at least 1.5)"
    )
    print(f"on all {len(both)}: geometric mean {geometric_mean(both.speed):.2f}\n")
    band = pd.cut(both[["m", "n", "k"]].max(axis=1), [0, 8, 16, 32, 64]).rename("largest size")
    for label, column in (("Speed over BLAS's", "speed"), ("Our GB/s", "gb_per_s")):
        means = both.groupby(["type", band, "batch"], observed=True)[column].agg(geometric_mean)
        print(f"{label}, by batch:\n{means.unstack().round(2)}\n")
    print("The closest, where the choice is not BLAS:")
    print(both[both.choice != "blas"].nsmallest(8, "speed").round(2).to_string(index=False))


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table")
    parser.add_argument("--device", help="default: the first GPU, or else the CPU")
    parser.add_argument("--batches", nargs="+", type=int, default=BATCHES)
    parser.add_argument("--seed", type=int, default=0, help="of the shapes that are drawn at random")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--csv", help="where to write each problem's times")
    options = parser.parse_args()
    space, table = load_space("batched_matmul"), load_table(options.table)
    with closing(open_runner(space, options.device)) as runner:
        if runner.setup.arch != table.arch:
            parser.error(f"the table is for {table.arch}, and the device is {runner.setup.arch}")
        print(dict(runner.setup.fingerprint))
        shapes = SHAPES + drawn_shapes(options.seed)
        times = pd.DataFrame(measured(space, table, runner, shapes, options.batches, options.rounds))
    if options.csv:
        times.to_csv(options.csv, index=False)
    summarise(times)
    if times.ours_us.isna().any():
        raise SystemExit("A chosen variant failed.")


if __name__ == "__main__":
    main()
