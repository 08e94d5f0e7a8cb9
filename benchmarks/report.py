"""Load and report on a store of two million samples: python benchmarks/report.py

The times in the store are made up: five variants whose costs cross, with 1% of noise. Each step runs in a
process of its own, whose wall time, processor time and peak memory are printed beside the targets.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from autotune.expr import parse
from autotune.results.model import Cell, Run
from autotune.results.store import Store
from autotune.table import Variant

TYPES = [f"q{bits}" for bits in range(2, 12)]
BATCHES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024, 2048]
# A variant's launch cost, and the batch that it handles at no extra cost.
VARIANTS = {"matvec": (3, 2), "tile16": (6, 16), "tile64": (9, 64), "tile128": (14, 128), "blas": (40, 400)}
LOAD_TARGET_S, REPORT_TARGET_S, TARGET_GB, TARGET_MB = 10, 60, 2, 10


def write_store(path: Path, samples: int, repeats: int) -> None:
    rng = np.random.default_rng(0)
    count = -(-samples // (len(TYPES) * len(BATCHES) * len(VARIANTS) * repeats))
    shapes = [(256 * (1 + each // 24), 512 * (1 + each % 24)) for each in range(count)]
    run = Run(
        space="made-up",
        arch="sm_90",
        axes={"type": "category", "m": "int", "k": "int", "n": "int"},
        variants=tuple(Variant(name, parse("True")) for name in VARIANTS),
        incumbent=parse('"matvec" if n <= 8 else "tile64"'),
    )
    with Store(path, create=True) as store:
        run_id = store.open_run(run)
        for bits, type_ in enumerate(TYPES, 2):
            cells = []
            for (m, k), n, (name, (launch, free)) in itertools.product(shapes, BATCHES, VARIANTS.items()):
                time_us = launch + m * k * (bits + free**0.5) * max(1, n / free) / 2e7
                cells.append(Cell((type_, m, k, n), name, tuple(time_us * rng.lognormal(0, 0.01, repeats))))
            store.add(run_id, cells)


def step(title: str, target_s: float, *arguments: object) -> None:
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{title} failed")
    print(
        f"{title}: {time.perf_counter() - start:.1f} s wall, {usage.ru_utime + usage.ru_stime:.1f} s CPU, "
        f"{usage.ru_maxrss / 2**20:.2f} GB (targets {target_s} s, {TARGET_GB} GB)",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=4, help="Samples of each cell.")
    arguments = parser.parse_args()
    samples = arguments.samples
    with tempfile.TemporaryDirectory() as folder:
        store, page = Path(folder, "r.sqlite"), Path(folder, "r.html")
        write_store(store, samples, arguments.repeats)
        load = f"import autotune; assert len(autotune.load_results({str(store)!r})[0].samples) >= {samples}"
        step("load", LOAD_TARGET_S, "-c", load)
        step("report, with its own fit", REPORT_TARGET_S, "-m", "autotune", "report", store, "--out", page)
        print(f"HTML: {page.stat().st_size / 2**20:.2f} MB (target {TARGET_MB} MB)")


if __name__ == "__main__":
    main()
