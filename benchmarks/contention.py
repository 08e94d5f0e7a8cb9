"""Sweeps of one GPU beside another process that is idle, busy for a while and busy throughout.

    python benchmarks/contention.py

Each sweep's times are set against those of a sweep that had the card to itself. A second sweep is started
beside one of them, and must be refused. Needs PyTorch, for the other process only.
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from autotune import AutotuneError, load_results

SWEEP = ["sweep", "qmatmul", "--set", "type=q4_0", "--set", "n=1,2,4,8,16,32,64,128,512,2048"]
CELL = ["type", "m", "k", "n", "variant"]
SPELL_S, LONGEST_S = 3, 60


def neighbour(ready, busy_until):
    import torch

    a = torch.randn(4096, 4096, dtype=torch.float16, device="cuda")
    (a @ a).sum().item()
    ready.set()
    while True:
        if time.monotonic() < busy_until.value:
            sum(a @ a for _ in range(20)).sum().item()
        else:
            time.sleep(0.01)


def start(store, *options):
    command = [sys.executable, "-m", "autotune", *SWEEP, "--out", str(store), *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def sweep(label, store, *options, meanwhile=None):
    """The time of each cell, and whether it is flagged."""
    began, process = time.monotonic(), start(store, *options)
    if meanwhile:
        while process.poll() is None and not has_samples(store):
            time.sleep(0.1)
        meanwhile()
    said = process.communicate()[1]
    print(f"{label}: {time.monotonic() - began:.1f} s\n{said}")
    if process.returncode:
        raise SystemExit("The sweep failed.")
    [results] = load_results([store])
    cells = results.samples.assign(flagged=results.samples["flags"].str.contains("disturbed")).groupby(CELL)
    return cells.agg(time=("time", "median"), flagged=("flagged", "any"))


def has_samples(store):
    try:
        return any(len(each.samples) for each in load_results([store]))
    except AutotuneError:
        return False


def second_sweep(store):
    process = start(store)
    said = process.communicate()[1]
    print(f"A second sweep exits with {process.returncode}: {said}")
    if "is being timed by" not in said:
        raise SystemExit("It was not refused.")


def sweeps(folder):
    yield "alone", sweep("alone", folder / "alone.sqlite")
    yield "alone again", sweep("alone again, on every GPU", folder / "again.sqlite", "--device", "all")
    context = multiprocessing.get_context("spawn")
    ready, busy_until = context.Event(), context.Value("d", 0)
    context.Process(target=neighbour, args=(ready, busy_until), daemon=True).start()
    if not ready.wait(LONGEST_S):
        raise SystemExit("The other process did not start.")

    def keep_busy(seconds):
        busy_until.value = time.monotonic() + seconds

    yield (
        "idle",
        sweep("idle", folder / "idle.sqlite", meanwhile=lambda: second_sweep(folder / "second.sqlite")),
    )
    yield "busy for a while", sweep("a while", folder / "spell.sqlite", meanwhile=lambda: keep_busy(SPELL_S))
    keep_busy(LONGEST_S)
    yield "busy throughout", sweep("throughout", folder / "busy.sqlite", "--budget", "10s")
    keep_busy(0)
    yield "that one, resumed", sweep("resumed", folder / "busy.sqlite")


def main():
    with tempfile.TemporaryDirectory() as folder:
        found = dict(sweeps(Path(folder)))
    alone, rows = found.pop("alone").time, {}
    for label, cells in found.items():
        off = (cells.time / alone - 1).abs().dropna()
        rows[label] = {
            "cells": len(cells),
            "flagged": cells.flagged.sum(),
            "median difference, %": 100 * off.median(),
            "over 1.5 times off": (off > 0.5).sum(),
            "of those, not flagged": ((off > 0.5) & ~cells.flagged).sum(),
        }
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string())


if __name__ == "__main__":
    main()
