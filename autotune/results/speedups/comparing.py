"""Pairing each variant's samples with the base's."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autotune.arguments import checked
from autotune.errors import AutotuneError, suggest
from autotune.expr import evaluate, fold
from autotune.results.frames import concatenate, stated_spreads
from autotune.results.loading import UNKNOWN_ARCH, Part, as_path, from_frame, from_store, listed, select
from autotune.results.model import MODEL, POOLED_MODEL, Results, Run, Status
from autotune.results.pooling import as_measured, warn_of_distinct_groups
from autotune.results.reading import read_files
from autotune.results.reported import by_model
from autotune.results.speedups.model import (
    COLUMNS,
    FAILED,
    FASTER,
    NOISE,
    SIDE,
    SLOWER,
    TIED,
    UNPAIRED,
    Comparison,
    Section,
)
from autotune.results.store.database import is_store
from autotune.results.text.columns import Columns
from autotune.results.text.tidy import MEASURE, arch_name
from autotune.results.ties import TIE

_USUAL_BASES = ("master", "main", "base", "baseline", "stock", "before", "old")
_UNMEASURED = "not measured"


@checked
def compare(
    results: Any,
    base: str | None = None,
    *,
    arch: str | None = None,
    space: str | None = None,
    ignore: Collection[str] = (),
    params: Collection[str] = (),
    variants: Collection[str] = (),
    measure: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Comparison:
    """Compare each variant with `base` on every problem, model and test.

    `results` is one or several of: a store, a file that `import_files` reads (with or without a label), a
    DataFrame in the form of a tidy CSV, and `Results`. The default base is the space's incumbent, else a
    variant with a name such as `master` or `before`, else the first. The keywords are those of `import_files`
    and `load_results`.
    """
    given, columns = listed(results), Columns(ignore, params)
    if not given:
        raise AutotuneError("Name at least one file of results to compare.")
    found, parts, files = [], [], []
    for each in given:
        if isinstance(each, Results):
            found.append(each)
        elif isinstance(each, pd.DataFrame):
            parts += from_frame(each, columns)
        elif not isinstance(each, tuple) and is_store(as_path(each)):
            parts += from_store(as_path(each), columns)
        else:
            files.append(each)
    read = read_files(files, columns, variants=variants, measure=measure, options=options)
    parts += [Part(each, source.path) for source, each in read]
    if parts:
        found += select(_with_archs(parts, arch), columns, arch, space)
    cards = [_models_as_axis(card) for each in found for card in by_model(each)]
    names = {variant.name for each in cards for variant in each.run.variants}
    if base is not None and base not in names:
        raise AutotuneError(f"--base: there is no variant {base!r}. {suggest(base, names)}")
    if len(names) < 2:
        raise AutotuneError(
            f"There is only one variant, {min(names)}. Name each build's file, as in old=a.json new=b.json, "
            "or the columns that tell the variants apart, with --params."
        )
    for each in cards:
        if not any(variant.source_hash for variant in each.run.variants):
            warn_of_distinct_groups(each)
    return Comparison(tuple(_section(each, base) for each in cards))


def _with_archs(parts: list[Part], arch: str | None) -> list[Part]:
    """Give files that state no arch the user's, or else the only one that the other files state."""
    stated = {part.results.run.arch for part in parts} - {""}
    default = arch_name(arch) if arch else stated.pop() if len(stated) == 1 else UNKNOWN_ARCH
    return [part.with_arch(default) for part in parts]


def _models_as_axis(results: Results) -> Results:
    """Return the results with `model` as an axis if they have models, and no axis named like an output."""
    run, samples = results.run, as_measured(results.samples)
    taken = (*COLUMNS, "unit", "space", "card")
    names = {name: f"{name}_" if name in taken else name for name in run.axes}
    if POOLED_MODEL in names and MODEL not in names:
        names[POOLED_MODEL] = MODEL
    axes = {names[name]: kind for name, kind in run.axes.items()}
    if MODEL in samples:
        axes = {MODEL: "category", **axes}
    return concatenate(replace(run, axes=axes), [Results(run, samples.rename(columns=names))])


def _section(results: Results, base: str | None) -> Section:
    run, samples = results.run, results.samples
    axes = list(run.axes)
    number = samples.groupby(axes).ngroup() if axes else pd.Series(0, samples.index)
    problems = samples[axes].set_index(number)[~number.duplicated().to_numpy()].sort_index()
    cells = _cells(samples.assign(problem=number), MEASURE in run.fingerprint)
    bases = pd.Series(_bases(run, problems, list(samples["variant"].unique()), base), problems.index)
    pairs = cells.index.to_frame(index=False)
    pairs = pairs.assign(base=pairs["problem"].map(bases)).query("variant != base")
    # A problem on which only the base was measured gets a row too.
    alone = bases.drop(pairs["problem"].unique())
    others = pairs["variant"].unique()
    missing = {
        "problem": alone.index,
        "variant": others[0] if len(others) == 1 else "(others)",
        "base": alone.array,
    }
    rows = pd.concat([pairs, pd.DataFrame(missing)], ignore_index=True)
    for side in ("base", "variant"):
        found = cells.reindex(pd.MultiIndex.from_frame(rows[["problem", side]]))
        found = found.fillna({"count": 0, "status": _UNMEASURED}).astype({"count": int})
        rows[[f"{side}_{name}" for name in SIDE]] = found[list(SIDE)].reset_index(drop=True)
    ratio = rows["variant_value"] / rows["base_value"]
    rows["speedup"] = ratio if MEASURE in run.fingerprint else 1 / ratio
    rows["verdict"] = _verdicts(rows)
    rows = rows.assign(passed=rows["verdict"] != FAILED).sort_values(
        ["passed", "speedup", "problem", "variant"]
    )
    where = problems.loc[rows["problem"]].reset_index(drop=True)
    return Section(run, pd.concat([where, rows[list(COLUMNS)].reset_index(drop=True)], axis=1))


def _cells(samples: pd.DataFrame, is_rate: bool) -> pd.DataFrame:
    """Return the value, spread, count and status of each problem and variant."""
    time = samples["time"].where((samples["time"] > 0) & np.isfinite(samples["time"]))
    stated = stated_spreads(samples)
    failure = samples["status"].where(samples["status"] != Status.OK.value)
    cells = (
        samples.assign(value=1 / time if is_rate else time, stated=stated, failure=failure)
        .groupby(["problem", "variant"])
        .agg(
            value=("value", "mean" if is_rate else "median"),
            spread=("value", "std"),
            count=("value", "count"),
            stated=("stated", "first"),
            status=("failure", "first"),
        )
    )
    return cells.fillna({"spread": cells["stated"] * cells["value"], "status": Status.OK.value})


def _bases(run: Run, problems: pd.DataFrame, variants: list[str], base: str | None) -> list[str]:
    """Return the base of each problem."""
    usual = [name for name in variants if name.lower() in _USUAL_BASES]
    if base is None and run.incumbent is not None:
        rule = fold(run.incumbent, {**run.facts, **run.features})
        rule = fold(
            rule, {f"toolchain.{name}": tool.version for name, tool in run.toolchain.items() if tool.version}
        )
        if run.axes and rule.names <= run.axes.keys():
            return [str(evaluate(rule, problem)) for problem in problems.to_dict("records")]
    return [base or (usual or variants)[0]] * len(problems)


def _verdicts(rows: pd.DataFrame) -> np.ndarray:
    change = np.log(rows["speedup"])
    variance = sum(
        ((rows[f"{side}_spread"] / rows[f"{side}_value"]) ** 2 / rows[f"{side}_count"]).fillna(0)
        for side in ("base", "variant")
    )
    tests = {
        FAILED: ~rows["variant_status"].isin([Status.OK.value, Status.UNSUPPORTED.value, _UNMEASURED]),
        UNPAIRED: change.isna(),
        TIED: change.abs() <= np.log1p(TIE),
        NOISE: change.abs() < 2 * np.sqrt(variance),
        SLOWER: change < 0,
    }
    return np.select(list(tests.values()), list(tests), FASTER)
