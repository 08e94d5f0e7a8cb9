"""The budgeted search: what a share of the cells is worth, and how well a time budget is kept.

    python benchmarks/search.py replay results [--data ggml gfx942] [--budget 10%]
    python benchmarks/search.py time [--device cuda:0] [--seconds 3 10 30]

`replay` takes the folder, the folds, the peer and the scoring of benchmarks/learner.py. The search sees only
the families that are not held out. `time` sweeps qmatmul on a real device.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import learner
import numpy as np
from entropy_tree import EntropyTree

from autotune.learn import FitOptions, fit
from autotune.results.loading import load_results
from autotune.results.model import Results
from autotune.runners import open_runner
from autotune.sweep import sweeping
from autotune.sweep.budget import Budget
from autotune.sweep.replaying import replay


def replayed(seen: Results, budget: str) -> Results:
    with tempfile.TemporaryDirectory() as folder:
        rows = seen.samples[[*seen.run.axes, "variant", "time"]].assign(arch=seen.run.arch)
        rows.to_csv(csv := Path(folder, "timings.csv"), index=False)
        return replay(csv, Path(folder, "replay.sqlite"), budget=budget)


def at_random(seen: Results, budget: str) -> Results:
    """The same share of the problems, each with all its variants."""
    problem = seen.samples.groupby(list(seen.run.axes)).ngroup().to_numpy()
    turn = np.random.default_rng(0).permutation(problem.max() + 1)
    return Results(seen.run, seen.samples[turn[problem] < Budget.parse(budget).cells(len(turn))])


def compare(title: str, folds, options: FitOptions, products: list[str], budget: str) -> None:
    scores, counts = {}, []
    for seen, unseen in folds:
        searched = replayed(seen, budget)
        keys = [*seen.run.axes, "variant"]
        counts.append([len(each.samples.drop_duplicates(keys)) for each in (searched, seen)])
        peer = EntropyTree(learner.times_of(seen), products, options.max_leaves)
        picks = {"entropy tree, all cells": peer.choose(unseen).tolist()}
        for name, results in (
            (f"ours, {budget} by the search", searched),
            (f"ours, {budget} at random", at_random(seen, budget)),
        ):
            picks[name] = learner.choices(fit(results, options).table, unseen)
        for name, chosen in picks.items():
            scores.setdefault(name, []).append(learner.regrets(unseen, chosen))
    used, offered = np.sum(counts, axis=0)
    print(f"{title}, {options.max_leaves} leaves; the search took {used / offered:.2%} of the cells")
    for name, parts in scores.items():
        ratios, by_fold = np.concatenate(parts), " ".join(f"{learner.geomean(each):.4f}" for each in parts)
        print(
            f"  {name:26} regret {learner.geomean(ratios):.4f}, worst {ratios.max():.2f} (folds: {by_fold})"
        )


def shares(args: argparse.Namespace) -> None:
    if "ggml" in args.data:
        runs = [load_results(args.folder / f"ggml-h100/run{number}.csv.gz")[0] for number in (1, 2)]
        folds = learner.splits(*runs, learner.GGML_SHAPE, args.seed, args.folds)
        compare("ggml-h100", folds, FitOptions(max_leaves=32), learner.GGML_PRODUCTS, args.budget)
    if "gfx942" in args.data:
        [results] = load_results(args.folder / "miopen/gfx942.csv.gz")
        folds = learner.splits(results, results, learner.MIOPEN_SHAPE, args.seed, args.folds)
        options = FitOptions(max_leaves=64, group_by=learner.MIOPEN_SHAPE)
        compare("gfx942", folds, options, learner.MIOPEN_PRODUCTS, args.budget)


class Stopwatch:
    """A runner that adds up the time spent inside it."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def open(self, space, device):
        self._runner = self._timed(open_runner)(space, device)
        return self

    def __getattr__(self, name):
        found = getattr(self._runner, name)
        return self._timed(found) if callable(found) else found

    def _timed(self, function):
        def call(*arguments):
            start = time.monotonic()
            try:
                return function(*arguments)
            finally:
                self.seconds += time.monotonic() - start

        return call


def budgets(args: argparse.Namespace) -> None:
    for seconds in args.seconds:
        stopwatch = Stopwatch()
        sweeping.open_runner = stopwatch.open
        with tempfile.TemporaryDirectory() as folder:
            start = time.monotonic()
            options = sweeping.SweepOptions(device=args.device, budget=f"{seconds}s")
            results = sweeping.sweep(args.space, Path(folder, "r.sqlite"), options)
            wall_s = time.monotonic() - start
        cells = len(results.samples.drop_duplicates([*results.run.axes, "variant"]))
        own_s = wall_s - stopwatch.seconds
        print(
            f"{results.run.fingerprint['device']}, budget {seconds:g} s: took {wall_s:.2f} s "
            f"for {cells:,} cells; outside the runner {own_s:.2f} s ({1000 * own_s / cells:.2f} ms a cell)"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("replay")
    command.set_defaults(run=shares)
    command.add_argument("folder", type=Path)
    command.add_argument("--data", nargs="+", choices=["ggml", "gfx942"], default=["ggml"])
    command.add_argument("--budget", default="10%")
    command.add_argument("--seed", type=int, default=1, help="deals the families into folds")
    command.add_argument("--folds", type=int, choices=range(1, learner.FOLDS + 1), default=learner.FOLDS)
    command = commands.add_parser("time")
    command.set_defaults(run=budgets)
    command.add_argument("--space", default="qmatmul")
    command.add_argument("--device")
    command.add_argument("--seconds", type=float, nargs="+", default=[3, 10, 30])
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    args.run(args)


if __name__ == "__main__":
    main()
