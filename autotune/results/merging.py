"""Joining results that are of the same thing, and noticing a column that is not an axis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from autotune.errors import AutotuneError
from autotune.results.frames import IMPORTED, concatenate
from autotune.results.model import Results, Run
from autotune.table import AxisKind


def merge(parts: Sequence[Results]) -> Results:
    """Results with the same axis names and unit, as repeats. The last part defines the run."""
    if len(parts) == 1:
        return parts[0]
    runs = [each.run for each in parts]
    variants = {variant.name: variant for run in reversed(runs) for variant in run.variants}
    variants |= {variant.name: variant for variant in runs[-1].variants}
    if runs[-1].space == IMPORTED:
        variants = dict(sorted(variants.items()))
    run = replace(
        runs[-1],
        axes={name: _widest([run.axes[name] for run in runs]) for name in runs[0].axes},
        variants=tuple(variants.values()),
        notes=tuple(dict.fromkeys(note for run in runs for note in run.notes)),
    )
    return concatenate(run, parts)


def refuse_false_axes(results: Results, source: str) -> None:
    """Raise if most problems have one variant only, naming the columns that keep the variants apart."""
    run, samples = results.run, results.samples
    if len(run.variants) < 2:
        return
    codes = {name: pd.factorize(samples[name])[0] for name in run.axes}
    variants = pd.factorize(samples["variant"])[0]
    problems = np.zeros(len(samples), np.int64)
    for column in codes.values():
        problems = _refine(problems, column)
    if not _mostly_alone(_variants_of_each(problems, variants)):
        return
    names = _culprits(codes, variants)
    raise AutotuneError(
        f"{source}: most problems have only one variant, so there is nothing to compare: the variants differ "
        f"in {', '.join(names)}. Leave out what is not an axis: --ignore {','.join(names)}."
    )


def _widest(kinds: Sequence[AxisKind]) -> AxisKind:
    return "category" if "category" in kinds else "float" if "float" in kinds else "int"


def _refine(groups: np.ndarray, column: np.ndarray) -> np.ndarray:
    return pd.factorize(groups * (column.max() + 1) + column)[0]


def _variants_of_each(problems: np.ndarray, variants: np.ndarray) -> np.ndarray:
    count = variants.max() + 1
    return np.bincount(pd.unique(problems * count + variants) // count)


def _mostly_alone(counts: np.ndarray) -> bool:
    return bool((counts == 1).mean() > 0.5)


def _culprits(codes: Mapping[str, np.ndarray], variants: np.ndarray) -> list[str]:
    """Admit columns as axes, always the one that parts the variants least, and return those left over."""
    left, problems, before = dict(codes), np.zeros(len(variants), np.int64), 0.0
    while True:
        counts = {
            name: _variants_of_each(_refine(problems, column), variants) for name, column in left.items()
        }
        name = max(counts, key=lambda each: counts[each].mean())
        # Once a true axis has been found that parts nothing, one that halves every problem is suspect too.
        if _mostly_alone(counts[name]) or counts[name].mean() < before / 2:
            return list(left)
        refined = _refine(problems, left.pop(name))
        before = counts[name].mean() if refined.max() == problems.max() > 0 else 0.0
        problems = refined


def difference(old: Run, new: Run) -> str:
    """Return what keeps two runs from being repeats of each other, or "" if nothing does."""
    hashes = {each.name: each.source_hash for each in new.variants}
    keys = sorted({*old.fingerprint, *new.fingerprint})
    return ", ".join(
        [
            *(name for name in ("space", "arch") if getattr(old, name) != getattr(new, name)),
            *(f"the axis {name}" for name in sorted(old.axes.keys() ^ new.axes.keys())),
            *([f"the unit ({old.unit} and {new.unit})"] if old.unit != new.unit else []),
            *(each for each in keys if old.fingerprint.get(each) != new.fingerprint.get(each)),
            *(
                f"the source of {each.name}"
                for each in old.variants
                if hashes.get(each.name, each.source_hash) != each.source_hash
            ),
        ]
    )
