"""The gimmik table on PyFR's operators, each element type held out in turn, beside GiMMiK's own order.

    python benchmarks/gimmik.py gimmik.sqlite                 # from `autotune sweep gimmik`
    python benchmarks/gimmik.py timings.csv --copy-gbs 2900   # recorded timings
    python benchmarks/gimmik.py gimmik.sqlite --nested        # also choose the features, by inner folds
    python benchmarks/gimmik.py p6.sqlite --table T.json --operators p6.npz    # a table, on other operators

Synthetic operators are only fitted on. A problem with one variant has no choice, and is not scored.
"""

import argparse
import itertools
import sys
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

# This file would otherwise stand in for the package of the same name.
sys.path.append(sys.path.pop(0))

import gimmik
from gimmik_recorded import recorded_results

from autotune.expr import evaluate, parse
from autotune.learn import FitOptions, fit
from autotune.results.loading import load_results
from autotune.results.model import Results
from autotune.shipped import KERNELS
from autotune.space.loading import load_space
from autotune.space.operators import OPERATOR_AXES, read_operators
from autotune.table import Lookup, load_table

TARGETS = {"table, one choice": (1.025, 1.5), "table, top two timed": (1.012, np.inf)}
# Work for each value moved, by an unrolled kernel and by a dense one, and the values that a thread holds.
RATIOS = {
    "sparse_work": "nnz / (m + k)",
    "dense_work": "m * k / (m + k)",
    "row_length": "nnz / m",
    "column_length": "nnz / k",
    "short_side": "min(m, k)",
}
FEATURE_SETS = {
    "table": lambda run: run,
    "with derived features": lambda run: replace(run, derived_features=True),
    "with ratios": lambda run: replace(
        run, features={**run.features, **{k: parse(v) for k, v in RATIOS.items()}}
    ),
}
INNER_EFFORT = 0.4
GENERATORS = {
    "c": gimmik.CMatMul,
    "cuda": gimmik.CUDAMatMul,
    "hip": gimmik.HIPMatMul,
    "ptx": gimmik.PTXMatMul,
}


class Study:
    def __init__(self, results, operators):
        self.results, self.axes = results, list(results.run.axes)
        pyfr = read_operators(operators)
        self._operators = {tuple(each.axes[name] for name in OPERATOR_AXES): each for each in reversed(pyfr)}
        samples = results.samples
        operators = map(self._operators.get, samples[list(OPERATOR_AXES)].itertuples(index=False, name=None))
        self._elements = pd.Series([each and each.name.split("-")[0] for each in operators], samples.index)
        timed = samples.assign(element=self._elements).dropna(subset=["element", "time"])
        medians = timed.groupby(["element", *self.axes, "variant"])["time"].median().unstack()
        self.times = medians[medians.count(axis=1) > 1]
        self.elements = list(self.times.index.unique("element"))

    def tables(self, feature_sets, count, effort):
        """A lookup for each set of features and each `count` element types that are left out."""
        keys = list(
            itertools.product(feature_sets, map(frozenset, itertools.combinations(self.elements, count)))
        )
        run, samples = self.results.run, self.results.samples
        parts = (Results(FEATURE_SETS[name](run), samples[~self._elements.isin(out)]) for name, out in keys)
        fits = joblib.Parallel(-1)(joblib.delayed(fit)(each, FitOptions(effort=effort)) for each in parts)
        return {key: Lookup(each.table) for key, each in zip(keys, fits, strict=True)}

    def problems(self, element):
        for row, times in self.times.loc[element].iterrows():
            yield dict(zip(self.axes, row, strict=True)), times.dropna()

    def ranking(self, lookup, problem, times):
        choice = lookup.explain(problem)
        return [name for name in choice.ranking if name not in choice.excluded and name in times]

    def chosen_features(self, element, inner):
        """The set that does best when the other element types are held out in turn, without this one."""

        def loss(features):
            return sum(
                np.log(times[self.ranking(inner[features, frozenset([element, other])], problem, times)[0]])
                for other in self.elements
                if other != element
                for problem, times in self.problems(other)
            )

        return min(FEATURE_SETS, key=loss)

    def own_order(self, problem):
        """The kernels as the generator yields them."""
        n, kind, arch = problem["n"], problem["generator"], self.results.run.arch
        matrix = self._operators[tuple(problem[name] for name in OPERATOR_AXES)].matrix
        generator = GENERATORS[kind](matrix, problem["beta"], 2 if problem["aligned"] else None, n, n, n)
        generator._render_kernel = lambda *_: ""
        options = {"compute_capability": divmod(int(arch[3:]), 10)} if arch.startswith("sm_") else {}
        return [
            f"{kind}/{meta.get('variant') or meta['tplname'] + '/w2' * (meta.get('width') == 2)}"
            for _, meta in generator.kernels(problem["dtype"], **options)
        ]

    def candidates(self, problem, times, lookups):
        """For each way of choosing, the variants that it times. It keeps the fastest."""
        own = [name for name in self.own_order(problem)[:8] if name in times]
        yield "GiMMiK's first kernel", own[:1] or ["blas"]
        yield "its first eight and BLAS timed", [*own, "blas"]
        yield "the same, by PyFR's 5% margin", [kept_by_pyfr([kept_by_pyfr(own, times), "blas"], times)]
        for label, lookup in lookups.items():
            ranked = self.ranking(lookup, problem, times)
            yield f"{label}, one choice", ranked[:1]
            yield f"{label}, top two timed", ranked[:2]
            if label == "table":
                kernels = [name for name in ranked if name != "blas"]
                yield "table, best kernel and BLAS timed", [*kernels[:1], "blas"]
                yield "table, two best kernels and BLAS timed", [*kernels[:2], "blas"]
        yield "fastest variant", times.index

    def scores(self, nested):
        """A row for each held-out problem and way of choosing."""
        outer = self.tables(FEATURE_SETS if nested else ["table"], 1, effort=1.0)
        inner = self.tables(FEATURE_SETS, 2, effort=INNER_EFFORT) if nested else {}
        for element in self.elements:
            lookups = {name: lookup for (name, out), lookup in outer.items() if element in out}
            if nested:
                lookups["nested choice"] = lookups[chosen := self.chosen_features(element, inner)]
                print(f"without {element}, the inner folds choose: {chosen}")
            yield from self.scores_of(element, lookups, size_in_values)

    def scores_of(self, element, lookups, size):
        run = self.results.run
        for problem, times in self.problems(element):
            group = (problem["generator"], problem["dtype"], size(problem))
            copy_us = evaluate(run.traffic, problem) / (run.copy_bytes_per_s or np.nan) * 1e6
            for way, names in self.candidates(problem, times, lookups):
                time_us = times.reindex(names).min()
                yield group, element, way, time_us / times.min(), copy_us / time_us


def size_in_values(problem):
    values = 5 * 10 ** round(np.log10(problem["n"] * (problem["m"] + problem["k"]) / 5))
    return f"B and C of about {values:,} values"


def size_in_columns(problem):
    return f"n = {problem['n']:,}"


def kept_by_pyfr(names, times):
    """A later variant must take under 95% of the time of the best so far."""
    best = None
    for name in filter(times.__contains__, names):
        if best is None or times[name] < 0.95 * times[best]:
            best = name
    return best


def geomean(values):
    return float(np.exp(np.log(values).mean()))


def report(frame):
    for (generator, dtype, size), group in frame.groupby("group"):
        ways = group.groupby("way", sort=False)
        print(f"\n{generator}, {dtype}, {size}: {ways.size().max()} problems")
        print(f"  {'':42}regret  worst  of copy  least")
        for way, rows in ways:
            mean, worst, share = geomean(rows["regret"]), rows["regret"].max(), rows["efficiency"]
            line = f"  {way:42}{mean:.4f} {worst:6.2f}"
            line += f" {geomean(share):8.0%} {share.min():6.0%}" if share.notna().any() else " " * 16
            if generator == "ptx" and way in TARGETS:
                line += (
                    "  target met"
                    if mean <= TARGETS[way][0] and worst <= TARGETS[way][1]
                    else "  target missed"
                )
            print(line.rstrip())
        by_element = ways.get_group("table, one choice").groupby("element")["regret"].agg(geomean)
        print(
            "  one choice, by element:", ", ".join(itertools.starmap("{} {:.3f}".format, by_element.items()))
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--copy-gbs", type=float, help="the copy bandwidth, which a CSV does not record")
    parser.add_argument("--nested", action="store_true")
    parser.add_argument("--table", help="score this table, and fit none")
    parser.add_argument("--operators", type=Path, default=KERNELS / "gimmik" / "operators" / "pyfr.npz")
    arguments = parser.parse_args()
    if ".csv" in arguments.results.suffixes:
        found = [recorded_results(arguments.results, load_space("gimmik"))]
    else:
        found = load_results([arguments.results], space="gimmik")
    for results in found:
        copy = arguments.copy_gbs * 1e9 if arguments.copy_gbs else results.run.copy_bytes_per_s
        study = Study(replace(results, run=replace(results.run, copy_bytes_per_s=copy)), arguments.operators)
        if not arguments.table and len(study.elements) < 2 + arguments.nested:
            raise SystemExit(f"{arguments.results} has too few of PyFR's element types to hold one out.")
        print(
            results.run.fingerprint.get("device", ""),
            results.run.arch,
            f"copy {copy / 1e9:,.0f} GB/s" if copy else "",
        )
        columns = ["group", "element", "way", "regret", "efficiency"]
        if arguments.table:
            lookups = {"table": Lookup(load_table(arguments.table))}
            rows = [row for each in study.elements for row in study.scores_of(each, lookups, size_in_columns)]
        else:
            rows = study.scores(arguments.nested)
        report(pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    main()
