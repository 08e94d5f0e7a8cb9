"""The search among hundreds of configurations: what a table from 1% or 3% of the cells loses.

    python benchmarks/configuration_search.py [TIMINGS.csv] [--budgets 1% 3%] [--seeds 1 2] [--start-from]

The layers are dealt into four folds, and each fold is held out in turn. The search and the fits see the other
layers, and every table is scored on all the cells of the held-out ones. The peers are the fit of all cells,
an entropy tree on all cells, and the fit of as many cells drawn at random.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import learner
import numpy as np
import pandas as pd
from entropy_tree import EntropyTree

from autotune import FitOptions, Results, fit, load_results, replay

TIMINGS = Path(__file__).parents[1] / "results/triton-moe-h100/timings.csv.gz"
PARAMS = ["block_m", "block_n", "block_k", "group_m", "num_warps", "num_stages"]
LAYER = ["experts", "top_k", "n", "k"]
PRODUCTS = ["tokens * top_k", "tokens * top_k / experts", "n * k", "tokens * top_k * n"]
FOLDS = 4


def at_random(seen: Results, like: Results, rng: np.random.Generator) -> Results:
    """Return as many cells as `like` has, on as many problems."""
    axes = list(seen.run.axes)
    problem, cell = (seen.samples.groupby(keys).ngroup().to_numpy() for keys in (axes, [*axes, "variant"]))
    problems = rng.permutation(problem.max() + 1)[: like.samples.groupby(axes).ngroups]
    cells = rng.permutation(np.unique(cell[np.isin(problem, problems)]))
    return Results(
        seen.run, seen.samples[np.isin(cell, cells[: like.samples.groupby([*axes, "variant"]).ngroups])]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("timings", nargs="?", type=Path, default=TIMINGS)
    parser.add_argument("--params", nargs="+", default=PARAMS)
    parser.add_argument("--budgets", nargs="+", default=["1%", "3%"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1], help="each deals the folds anew")
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)

    frame, options = pd.read_csv(args.timings), FitOptions(max_leaves=16, group_by=tuple(LAYER))
    layer = frame.groupby(LAYER).ngroup().to_numpy()
    regrets, touched = defaultdict(list), defaultdict(list)
    for seed, fold in ((seed, fold) for seed in args.seeds for fold in range(FOLDS)):
        rng = np.random.default_rng(seed)
        held = rng.permutation(layer.max() + 1)[layer] % FOLDS == fold
        [seen], [unseen] = (load_results(frame[rows], params=args.params) for rows in (~held, held))
        times, fitted = learner.times_of(unseen), {} if args.no_peers else {"fit, all cells": seen}
        with tempfile.TemporaryDirectory() as folder:
            frame[~held].to_csv(csv := Path(folder, "timings.csv"), index=False)
            for number, budget in enumerate(args.budgets):
                start, out = time.process_time(), Path(folder, f"{number}.sqlite")
                found = fitted[f"search, {budget}"] = replay(csv, out, budget=budget, params=args.params)
                touched[budget].append((found.samples["variant"].nunique(), time.process_time() - start))
                if not args.no_peers:
                    fitted[f"random, {budget}"] = at_random(seen, found, rng)
        picks = {name: learner.choices(fit(each, options).table, times) for name, each in fitted.items()}
        if not args.no_peers:
            peer = EntropyTree(learner.times_of(seen), PRODUCTS, options.max_leaves)
            picks["entropy tree, all cells"] = peer.choose(times).tolist()
        for name, chosen in picks.items():
            regrets[name].append(learner.regrets(times, chosen))
        scores = ", ".join(f"{name} {learner.geomean(each[-1]):.4f}" for name, each in regrets.items())
        print(f"seed {seed}, fold {fold + 1}: {scores}")

    print(f"\nRegret on held-out layers, at {options.max_leaves} leaves:")
    for name, parts in regrets.items():
        ratios = np.concatenate(parts)
        print(f"  {name:24} {learner.geomean(ratios):.4f}, worst {ratios.max():.2f}")
    for budget, counts in touched.items():
        count, cpu_s = np.mean(counts, axis=0)
        print(f"{budget}: {count:.0f} of {len(seen.run.variants)} configurations touched, {cpu_s:.0f} s")


if __name__ == "__main__":
    main()
