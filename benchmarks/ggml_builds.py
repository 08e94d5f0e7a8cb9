"""Time one build of ggml against another, on layer shapes that the space ggml-paths does not sweep.

    python benchmarks/ggml_builds.py BEFORE_BUILD AFTER_BUILD [--save TIMES.csv.gz]

Both builds are checked and then timed in turns, the same number of times. The exit status is 1 if AFTER
misses a target.
"""

import argparse
import math
import random
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from autotune.cli.sweep_options import axis_values
from autotune.errors import AutotuneError
from autotune.runners import open_runner, with_builds
from autotune.space.catalogue import arch_facts
from autotune.space.loading import load_space
from autotune.space.workload import chosen_workload

LEAST_SPEEDUP = 1.13
MOST_SLOWDOWN = 1.2
BANDS = {"1": 1, "2 to 8": 8, "12 to 64": 64, "96 to 512": 512, "768 and up": math.inf}
AXES = ["type", "m", "k", "n"]


def measure(arguments: argparse.Namespace) -> pd.DataFrame:
    space = load_space(Path(__file__).with_suffix(".toml"))
    space = with_builds(space, {"before": arguments.before, "after": arguments.after})
    variants, rows = list(space.variants), []
    with closing(open_runner(space, arguments.device)) as runner:
        print(runner.setup.arch, dict(runner.setup.fingerprint), *runner.setup.notes)
        workload = chosen_workload(space, arch_facts(runner.setup.arch), None, axis_values(arguments.set))
        runner.validate(list(workload))
        for problem in workload:
            for name, error in runner.prepare(problem, variants, math.inf).items():
                raise AutotuneError(f"{name} is {error.status.value} at {problem}: {error.detail}")
            for _ in range(arguments.rounds):
                random.shuffle(variants)
                for variant in variants:
                    time_us = runner.sample(variant, math.inf).time
                    rows.append((runner.setup.arch, *problem, variant.name, float(f"{time_us:.5g}")))
    return pd.DataFrame(rows, columns=["arch", *AXES, "variant", "time_us"])


def report(samples: pd.DataFrame) -> bool:
    medians = samples.pivot_table("time_us", AXES, "variant", aggfunc="median")
    speedups = medians["before"] / medians["after"]
    bands = pd.cut(speedups.index.get_level_values("n"), [0, *BANDS.values()], labels=list(BANDS))
    print("| n | Problems | Speed-up | Best | Worst | Over 5% slower |\n|---|--:|--:|--:|--:|--:|")
    for band, each in (*speedups.groupby(bands, observed=True), ("all", speedups)):
        mean, slower = np.exp(np.log(each).mean()), (each < 1 / 1.05).sum()
        print(f"| {band} | {len(each):,} | {mean:.3f} | {each.max():.2f} | {each.min():.2f} | {slower} |")
    worst = 1 / speedups.min()
    print(f"\nSpeed-up in geometric mean: {mean:.3f} (target: at least {LEAST_SPEEDUP})")
    where = " ".join(f"{name}={value}" for name, value in zip(AXES, speedups.idxmin(), strict=True))
    print(f"Worst slow-down: {worst:.3f} at {where} (target: at most {MOST_SLOWDOWN})")
    return bool(mean >= LEAST_SPEEDUP and worst <= MOST_SLOWDOWN)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    parser.add_argument("--device")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--set", action="append", metavar="AXIS=V,...")
    parser.add_argument("--save", type=Path, help="write every sample as a tidy CSV")
    arguments = parser.parse_args()
    try:
        samples = measure(arguments)
    except AutotuneError as error:
        parser.error(str(error))
    if arguments.save:
        samples.to_csv(arguments.save, index=False)
    return 0 if report(samples) else 1


if __name__ == "__main__":
    sys.exit(main())
