"""The Triton example tuned from an empty cache, scored on other layers, beside `@triton.autotune`.

    python benchmarks/triton_moe.py OUT [--truth OUT/truth.csv.gz] [--peer-shapes 2]

The tuning is the whole process of examples/triton-moe/tune.py, timed from outside. The truth does not use the
runner: each configuration is launched once between events after a read of 256 MB, and those within 1.25x of
the fastest four more times. A cell's time is its median. `--truth` reuses the truth of an earlier run.
"""

import argparse
import math
import os
import random
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "triton-moe"
sys.path.insert(0, str(EXAMPLE))
os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp()

import torch  # noqa: E402
import triton  # noqa: E402
from moe import CONFIGS, moe, moe_kernel  # noqa: E402
from tune import TOKENS, calls  # noqa: E402

import autotune  # noqa: E402
from autotune.runners.python.triton.compilation import CompilerPool  # noqa: E402
from autotune.runners.python.triton.dry_run import dry_run  # noqa: E402

UNSWEPT = [
    *[(8, 2, 2048, 6144), (16, 2, 1600, 4096), (40, 8, 1024, 1536)],
    *[(64, 8, 1024, 2048), (128, 4, 1440, 2880), (256, 8, 256, 7168)],
]
AXES = ["experts", "top_k", "n", "k", "tokens"]
PEER_SHAPES = [((16, 2, 1600, 4096), 16), ((64, 8, 1024, 2048), 512), ((40, 8, 1024, 1536), 4096)]


def moe_with(number, arguments):
    """The example's function with one configuration, and no autotuner."""
    moe_kernel.run = partial(moe_kernel.fn.run, **CONFIGS[number].all_kwargs())
    try:
        return moe(*arguments)
    finally:
        del moe_kernel.run


def fitting_configurations():
    """Compile all configurations, and return the numbers of those that fit in shared memory."""
    arguments, pool, fitting = next(calls(UNSWEPT, [16])), CompilerPool(120), []
    found = dry_run([partial(moe_with, number, arguments) for number in range(len(CONFIGS))])
    pool.note(requests := {key: request for each in found for key, request in each.items()})
    pool.finish(list(requests), math.inf, lambda *_: None)
    pool.close()
    for number in range(len(CONFIGS)):
        try:
            moe_with(number, arguments)
        except triton.OutOfResources:
            continue
        fitting.append(number)
    return fitting


def measure_truth(numbers):
    flush, rows = torch.ones(64 << 20, device="cuda"), []
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in numbers]
    for arguments in calls(UNSWEPT, TOKENS):
        x, weights, pairs, _ = arguments
        times, wanted = {number: [] for number in numbers}, list(numbers)
        for _ in range(5):
            random.shuffle(wanted)
            # The host gets ahead, and then stays ahead because a flush outlasts its work for a launch.
            torch.cuda._sleep(2_000_000)
            for number, (start, stop) in zip(wanted, events, strict=False):
                flush.max()
                start.record()
                moe_with(number, arguments)
                stop.record()
            torch.cuda.synchronize()
            for number, (start, stop) in zip(wanted, events, strict=False):
                times[number].append(1000 * start.elapsed_time(stop))
            least = min(map(statistics.median, times.values()))
            wanted = [number for number in wanted if min(times[number]) < 1.25 * least]
        problem = (len(weights), len(pairs) // len(x), *weights.shape[1:], len(x))
        rows += [(*problem, number, round(statistics.median(each), 2)) for number, each in times.items()]
    return pd.DataFrame(rows, columns=[*AXES, "config", "time_us"])


def print_regrets(truth, table, arch):
    regrets = truth.pivot(index=AXES, columns="config", values="time_us")
    regrets = regrets.div(regrets.min(axis=1), axis=0)
    listed = [each.all_kwargs() for each in CONFIGS]
    chosen = [listed.index(table["config"](arch, *problem, "float16-int32")) for problem in regrets.index]
    sides = {
        "the export": pd.Series([row[at] for (_, row), at in zip(regrets.iterrows(), chosen, strict=True)]),
        "the best single configuration": regrets[np.log(regrets).mean().idxmin()],
    }
    for name, each in sides.items():
        print(f"Regret of {name}: {np.exp(np.log(each).mean()):.4f}, worst {each.max():.2f}", flush=True)


def host_times_us(table):
    """Return the host's time for a call of `moe` by each route, from interleaved rounds on a tiny problem."""
    arguments = next(calls([(8, 2, 256, 256)], [1]))
    table["apply"](moe_kernel)
    routes = {"the export": vars(moe_kernel).pop("run"), "@triton.autotune": moe_kernel.run}
    # With two configurations its first call is short, and its later calls do the same work as with all.
    moe_kernel.configs, times = CONFIGS[:2], {name: [] for name in routes}
    for name, route in list(routes.items()) * 22:
        moe_kernel.run = route
        moe(*arguments)
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(300):
            moe(*arguments)
        times[name].append((time.perf_counter() - start) / 300 * 1e6)
    del moe_kernel.run
    moe_kernel.configs = CONFIGS
    return {name: statistics.median(each) for name, each in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--truth", type=Path)
    parser.add_argument("--peer-shapes", type=int, default=2, choices=range(len(PEER_SHAPES) + 1))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    out = options.out / "autotune-out"
    if out.exists():
        parser.error(f"{out} exists, so the sweep would resume.")

    start = time.monotonic()
    subprocess.run([sys.executable, EXAMPLE / "tune.py"], cwd=options.out, check=True)
    wall_s = time.monotonic() - start
    [results] = autotune.load_results(out / "results" / "moe_kernel_table.sqlite")
    cells = results.samples.drop_duplicates([*AXES, "variant"])
    print(
        f"Tuned in {wall_s:.1f} s on {results.run.fingerprint['device']}: {len(cells)} cells "
        f"({cells.status.value_counts().to_dict()}) of {len(cells.drop_duplicates(AXES))} problems, with "
        f"{cells.variant.nunique()} of {len(CONFIGS)} configurations.",
        flush=True,
    )
    table = runpy.run_path(out / "moe_kernel_table.py")
    for name, time_us in host_times_us(table).items():
        print(f"Host time of a call through {name}: {time_us:.1f} us", flush=True)

    numbers = fitting_configurations() if options.peer_shapes or not options.truth else []
    truth = pd.read_csv(options.truth) if options.truth else measure_truth(numbers)
    truth.to_csv(options.out / "truth.csv.gz", index=False)
    print_regrets(truth, table, results.run.arch)

    # Its kernels are compiled already, which spares it several minutes on the first shape.
    for layer, tokens in PEER_SHAPES[: options.peer_shapes]:
        arguments, start = next(calls([layer], [tokens])), time.monotonic()
        moe(*arguments)
        torch.cuda.synchronize()
        wall_s = time.monotonic() - start
        times = truth.set_index([*AXES, "config"]).time_us.sort_index()[(*layer, tokens)]
        regret = times[CONFIGS.index(moe_kernel.best_config)] / times.min()
        print(
            f"@triton.autotune at {layer}, {tokens} tokens: {wall_s:.1f} s, regret {regret:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
