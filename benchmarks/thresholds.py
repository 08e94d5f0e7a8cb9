"""Threshold tables beside the free tree, against ggml's rule on an H100: python benchmarks/thresholds.py

The shapes are dealt into folds. Each fold of the second sweep is scored by a table that was fitted to the
first sweep without those shapes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import autotune
from autotune.table import Lookup

AXES = ["type", "m", "k", "n"]
GUARDED = autotune.FitOptions(incumbent='"mmvq" if n <= 8 else "mmq"', guard=0.05, outside="nearest")
FORMS = {
    "thresholds": replace(GUARDED, form="thresholds"),
    "thresholds, type and n only": replace(GUARDED, form="thresholds", split_on=("type", "n")),
    "tree": GUARDED,
}


def speedups(table: autotune.Table, times: pd.DataFrame) -> list[float]:
    lookup = Lookup(table)
    return [
        row["mmvq" if problem[-1] <= 8 else "mmq"] / row[lookup(**dict(zip(AXES, problem, strict=True)))]
        for problem, row in times.to_dict("index").items()
    ]


def code_lines(table: autotune.Table, format: str) -> int:
    lines = map(str.strip, autotune.export_tables(table, format).splitlines())
    return sum(bool(line) and not line.startswith("//") for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[1] / "results" / "ggml-h100")
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=FORMS)
    arguments = parser.parse_args()
    first, second = (pd.read_csv(arguments.data / f"run{each}.csv.gz") for each in (1, 2))
    shapes = np.random.default_rng(arguments.seed).permutation(first[["m", "k"]].drop_duplicates().to_numpy())
    fold_of = {tuple(shape): at % arguments.folds for at, shape in enumerate(shapes)}
    fitted_in, scored_in = (
        np.array([fold_of[shape] for shape in zip(each.m, each.k, strict=True)]) for each in (first, second)
    )

    print("| Form | Gain | Over 5% slower | At worst | Lines, `ggml-inline` | Lines, `ggml` |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in [arguments.only] if arguments.only else FORMS:
        found = []
        for fold in range(arguments.folds):
            table = autotune.fit(first[fitted_in != fold], FORMS[name]).table
            found += speedups(
                table, second[scored_in == fold].pivot_table("time_us", AXES, "variant", "median")
            )
        ratios, whole = np.array(found), autotune.fit(first, FORMS[name]).table
        print(
            f"| {name} | {np.exp(np.log(ratios).mean()):.3f}x | {np.mean(ratios < 1 / 1.05):.2%} "
            f"| {1 / ratios.min():.2f}x | {code_lines(whole, 'ggml-inline')} | {code_lines(whole, 'ggml')} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
