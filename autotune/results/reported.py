"""Choosing the axes of results from llama.cpp's tools, which are stored with all their settings.

Files may be imported one at a time, so the settings that vary are known only when a store is loaded.
"""

import json
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from autotune.results.frames import COLUMNS, imported
from autotune.results.model import Results
from autotune.results.text.sheets import as_name, key

log = logging.getLogger(__name__)

# The fingerprint's key for the program that reported a run.
REPORTER = "reported_by"
LLAMA_BENCH, BACKEND_OPS = "llama-bench", "test-backend-ops"
# `settings` is a JSON object of strings.
STORED_AXES = {
    LLAMA_BENCH: ("type", "n", "depth", "model", "test", "device", "settings"),
    BACKEND_OPS: ("device", "settings"),
}
_SIZES = ("type", "m", "k", "n")


def is_reported(results: Results) -> bool:
    run = results.run
    return tuple(run.axes) == STORED_AXES.get(run.fingerprint.get(REPORTER, ""))


def narrowed(results: Results, ignore: Collection[str]) -> list[Results]:
    """Return the results of each card, with the axes that a table can use. Other results pass unchanged."""
    if not is_reported(results):
        return [results]
    samples = results.samples
    named = samples[samples["device"] != ""]
    # Each backend has its own name for a card, so only the names within one build tell cards apart.
    if (named.groupby("variant")["device"].nunique() > 1).any():
        return [_card(results, part, str(device), ignore) for device, part in samples.groupby("device")]
    devices = sorted(named["device"].unique())
    if len(devices) > 1:
        log.warning("The variants ran on %s. They are compared as on one card.", " and ".join(devices))
    return [_card(results, samples, " / ".join(devices), ignore)]


def column_names(results: Results) -> set[str]:
    """Return the names of the columns that could be axes."""
    return {*results.run.axes, *_settings(results.samples)} - {"device", "settings"}


def _card(results: Results, samples: pd.DataFrame, device: str, ignore: Collection[str]) -> Results:
    run, settings, left_out = results.run, _settings(samples), set(map(key, ignore))
    samples = samples.join(settings)
    if run.fingerprint[REPORTER] == LLAMA_BENCH:
        axes = ["type", "n", *["depth"] * bool(samples["depth"].any())]
        alike = samples.groupby(["variant", "model", "test", "n", "depth"])
        axes += [name for name in settings if (alike[name].nunique() > 1).any()]
        across = samples.groupby(["model", "n", "depth"])
        if differing := [
            name for name in settings if name not in axes and (across[name].nunique() > 1).any()
        ]:
            log.warning(
                "The variants were run with different %s, which counts as part of each.", ", ".join(differing)
            )
        strata = ["model", "test", *(name for name in axes if key(name) in left_out)]
    else:
        axes = [name for name in _SIZES if name in settings]
        axes += [name for name in settings if name not in axes and settings[name].nunique() > 1]
        strata = [name for name in axes if key(name) in left_out]
    samples = samples.assign(**{name: _typed(samples[name]) for name in axes if name in settings})
    axes = [name for name in axes if key(name) not in left_out]
    if strata and axes:
        samples = _pooled(samples, axes, strata)
    narrow = imported(samples, axes, space=run.space, arch=run.arch, unit=run.unit)
    fingerprint = {**run.fingerprint, **({"device": device} if device else {})}
    form = "thresholds" if run.fingerprint[REPORTER] == LLAMA_BENCH else run.form
    return Results(replace(narrow.run, notes=run.notes, fingerprint=fingerprint, form=form), narrow.samples)


def _settings(samples: pd.DataFrame) -> pd.DataFrame:
    """Return a column for each setting, which is NaN where a file does not give it."""
    taken = {*samples, *COLUMNS, "arch"}
    parsed: Mapping[str, dict[str, str]] = {text: json.loads(text) for text in samples["settings"].unique()}
    frame = pd.DataFrame([parsed[text] for text in samples["settings"]], index=samples.index)
    return frame.rename(columns=lambda name: as_name(name) + "_" * (as_name(name) in taken))


def _typed(column: pd.Series) -> pd.Series:
    values = column.fillna("unknown")
    for pattern, dtype in ((r"-?\d{1,18}", "int64"), (r"-?\d+\.?\d*", "float64")):
        if all(re.fullmatch(pattern, each) for each in values.unique()):
            return values.astype(dtype)
    return values


def _pooled(samples: pd.DataFrame, axes: Sequence[str], strata: Sequence[str]) -> pd.DataFrame:
    """Bring the models and tests of each problem to one scale, so that they are repeats of its ratios."""
    kept, apart = [], set()
    for _, problem in samples.groupby(list(axes), sort=False):
        if "test" in strata:
            # A table without a test column is taken to hold the test that its model has elsewhere.
            stated = problem[problem["test"] != ""].groupby("model")["test"].unique()
            only = problem["model"].map(
                {model: tests[0] for model, tests in stated.items() if len(tests) == 1}
            )
            problem = problem.assign(test=problem["test"].where((problem["test"] != "") | only.isna(), only))
        parts = sorted(
            (part for _, part in problem.groupby(list(strata))), key=lambda p: -p["variant"].nunique()
        )
        kept.append(parts[0])
        for part in parts[1:]:
            reference, levels = (each.groupby("variant")["time"].median() for each in (parts[0], part))
            ratios = reference / levels
            ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
            if ratios.empty:
                apart.add(" ".join(str(part[name].iloc[0]) for name in strata).strip())
            elif len(levels) > 1:
                kept.append(part.assign(time=part["time"] * np.exp(np.log(ratios).mean())))
    if apart:
        log.warning(
            "Left out %s: the other variants were timed on another model or test.", ", ".join(sorted(apart))
        )
    return pd.concat(kept)
