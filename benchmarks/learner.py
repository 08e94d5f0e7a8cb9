"""The learner against an entropy tree on held-out shape groups, and what a fit costs.

python benchmarks/learner.py results [--only cost ggml guard gfx942 gfx908]

The folder holds ggml-h100/run1.csv.gz and run2.csv.gz, and optionally miopen/gfx908.csv.gz and gfx942.csv.gz.
Both learners see the same rows and are scored by the same code here, ours through `Lookup`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from entropy_tree import EntropyTree

from autotune.learn import FitOptions, fit
from autotune.results.loading import load_results
from autotune.results.model import Results
from autotune.table import Lookup, Table

FOLDS = 5
GGML_RULE = '"mmvq" if n <= 8 else "mmq"'
GGML_SHAPE = ("m", "k")
GGML_PRODUCTS = ["m * k", "m * n", "k * n", "m * k * n"]
MIOPEN_SHAPE = ("in_c", "out_c", "in_h", "fil_h")
# The sizes of the equivalent matrix product, of the tensors, and the work.
MIOPEN_PRODUCTS = [
    "batch * out_h * out_w",
    "in_c * out_c",
    "in_c * fil_h * fil_w",
    "in_h * in_w",
    "batch * in_c * in_h * in_w",
    "batch * out_c * out_h * out_w",
    "batch * in_c * out_c * out_h * out_w * fil_h * fil_w / groups",
]


def times_of(results: Results) -> pd.DataFrame:
    """Return median times, with a row for each problem and a column for each variant."""
    valid = results.samples[results.samples["time"] > 0]
    return valid.groupby([*results.run.axes, "variant"], observed=True)["time"].median().unstack()


def splits(
    train: Results, test: Results, group: tuple[str, ...], seed: int, most: int
) -> Iterator[tuple[Results, pd.DataFrame]]:
    """Yield, for each fold, the results without its groups and the times of its groups."""
    shapes = train.samples[list(group)].drop_duplicates().sort_values(list(group))
    fold = pd.Series(
        np.random.default_rng(seed).permutation(len(shapes)) % FOLDS, pd.MultiIndex.from_frame(shapes)
    )

    def fold_of(problems: pd.DataFrame) -> np.ndarray:
        return fold.reindex(pd.MultiIndex.from_frame(problems[list(group)])).to_numpy()

    times = times_of(test)
    for number in range(most):
        seen = Results(train.run, train.samples[fold_of(train.samples) != number])
        yield seen, times[fold_of(times.index.to_frame()) == number]


def choices(table: Table, times: pd.DataFrame) -> list[str]:
    """Return the first variant of each ranking that was measured."""
    lookup, names, chosen = Lookup(table), times.columns.to_numpy(), []
    for problem, timed in zip(times.index, times.notna().to_numpy(), strict=True):
        ranking = lookup.explain(dict(zip(times.index.names, problem, strict=True))).ranking
        measured = set(names[timed])
        chosen.append(next(name for name in (*ranking, *names) if name in measured))
    return chosen


def regrets(times: pd.DataFrame, chosen: list[str]) -> np.ndarray:
    return (
        times.to_numpy()[np.arange(len(times)), times.columns.get_indexer(chosen)]
        / times.min(axis=1).to_numpy()
    )


def geomean(ratios: np.ndarray) -> float:
    return float(np.exp(np.log(ratios).mean()))


def compare(
    title: str, folds: Iterator[tuple[Results, pd.DataFrame]], options: FitOptions, products: list[str]
) -> None:
    parts = []
    for seen, unseen in folds:
        table, peer = fit(seen, options).table, EntropyTree(times_of(seen), products, options.max_leaves)
        picks = {
            "ours": choices(table, unseen),
            "entropy tree": peer.choose(unseen).tolist(),
            "entropy tree, ties by name": peer.choose(unseen, ties_by_name=True).tolist(),
        }
        parts.append(scored(picks, unseen, table))
    for label, rows in by_range(parts):
        print(f"{title}, {options.max_leaves} leaves, {label}:")
        for name in picks:
            share = (geomean(rows["ours"]) - 1) / (geomean(rows[name]) - 1)
            ours = f"; ours has {share:.0%} of its excess" * (name != "ours")
            print(f"  {name}: regret {geomean(rows[name]):.4f}, worst {rows[name].max():.2f}{ours}")


def scored(picks: dict[str, list[str]], times: pd.DataFrame, table: Table) -> pd.DataFrame:
    """Return each learner's regret on each problem, and whether it is inside the table's ranges."""
    inside = [all(axis.covers(v) for axis, v in zip(table.axes, row, strict=True)) for row in times.index]
    return pd.DataFrame({name: regrets(times, chosen) for name, chosen in picks.items()}).assign(
        inside=inside
    )


def by_range(parts: list[pd.DataFrame]) -> Iterator[tuple[str, pd.DataFrame]]:
    rows = pd.concat(parts)
    yield f"all {len(rows)} unseen problems", rows
    yield f"the {rows['inside'].sum()} inside the fitted ranges", rows[rows["inside"]]


def guard(folds: Iterator[tuple[Results, pd.DataFrame]]) -> None:
    options = FitOptions(max_leaves=48, incumbent=GGML_RULE, guard=0.05)
    parts = []
    for seen, unseen in folds:
        table = fit(seen, options).table
        picks = {
            "rule": np.where(unseen.index.get_level_values("n") <= 8, "mmvq", "mmq").tolist(),
            "ours": choices(table, unseen),
            "ours, --outside nearest": choices(replace(table, outside="nearest"), unseen),
            "entropy tree": EntropyTree(times_of(seen), GGML_PRODUCTS, 48).choose(unseen).tolist(),
        }
        parts.append(scored(picks, unseen, table))
    for label, rows in by_range(parts):
        print(f"ggml-h100, guard 5%, 48 leaves, {label}:")
        for name in picks:
            slower = rows[name] / rows["rule"]
            print(
                f"  {name}: regret {geomean(rows[name]):.4f}, "
                f"{(slower > 1.05).mean():.2%} over 5% slower than the rule, at worst {slower.max():.2f}x"
            )


def cost(title: str, csv: Path, *flags: str) -> float:
    """Run the whole command, start-up and validation included, and return its processor time."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = [sys.executable, "-m", "autotune", "fit", str(csv), "--out", f"{folder}/table.json", *flags]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    seconds = usage.ru_utime + usage.ru_stime
    print(
        f"cost, {title}: {time.perf_counter() - start:.1f} s, {seconds:.1f} s of processor time, "
        f"{usage.ru_maxrss / 2**20:.2f} GB"
    )
    return seconds


def costs(data: Path) -> None:
    ggml, gfx908 = data / "ggml-h100/run1.csv.gz", data / "miopen/gfx908.csv.gz"
    cost("ggml-h100, 32 leaves", ggml, "--max-leaves", "32")
    cost("ggml-h100, size by validation", ggml)
    cost("ggml-h100, guard, 48 leaves", ggml, "--max-leaves", "48", "--incumbent", GGML_RULE, "--guard", "5%")
    if gfx908.exists():
        whole = cost("gfx908, 256 leaves", gfx908, "--max-leaves", "256")
        rows = pd.read_csv(gfx908)
        problem = rows.groupby([name for name in rows if name not in ("variant", "time_ms")]).ngroup()
        with tempfile.TemporaryDirectory() as folder:
            rows[problem % 10 == 0].to_csv(tenth := Path(folder, "tenth.csv"), index=False)
            part = cost("a tenth of gfx908, 256 leaves", tenth, "--max-leaves", "256")
        print(f"cost, ten times the rows: {whole / part:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parts = ["cost", "ggml", "guard", "gfx942", "gfx908"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seed", type=int, default=1, help="deals the groups into folds")
    parser.add_argument(
        "--folds", type=int, choices=range(1, FOLDS + 1), default=FOLDS, help="how many to score"
    )
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)

    # First, because a child's peak memory starts from its parent's.
    if "cost" in args.only:
        costs(args.data)
    runs = [load_results(args.data / f"ggml-h100/run{number}.csv.gz")[0] for number in (1, 2)]
    if "ggml" in args.only:
        folds = splits(*runs, GGML_SHAPE, args.seed, args.folds)
        compare("ggml-h100", folds, FitOptions(max_leaves=32), GGML_PRODUCTS)
    if "guard" in args.only:
        guard(splits(*runs, GGML_SHAPE, args.seed, args.folds))
    for arch, leaves in (("gfx942", 64), ("gfx908", 256)):
        path = args.data / f"miopen/{arch}.csv.gz"
        if arch in args.only and not path.exists():
            print(f"{arch}: skipped, there is no {path}")
        elif arch in args.only:
            results = load_results(path)[0]
            folds = splits(results, results, MIOPEN_SHAPE, args.seed, args.folds)
            compare(arch, folds, FitOptions(max_leaves=leaves, group_by=MIOPEN_SHAPE), MIOPEN_PRODUCTS)


if __name__ == "__main__":
    main()
