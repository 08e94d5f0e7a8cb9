"""Choosing the axes of results from llama.cpp's tools, which are stored with all their settings.

Files may be imported one at a time, so the settings that vary are known only when a store is loaded.
"""

import json
import logging
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import pandas as pd

from autotune.results.frames import COLUMNS, imported
from autotune.results.model import MODEL, Results, Run
from autotune.results.pooling import on_one_scale, pool_models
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
# The `n` of a test that mixes prompt and generation.
MIXED_TEST = 0
_SIZES = ("type", "m", "k", "n")


def is_reported(results: Results) -> bool:
    run = results.run
    return tuple(run.axes) == STORED_AXES.get(run.fingerprint.get(REPORTER, ""))


def narrowed(results: Results, ignore: Collection[str]) -> list[Results]:
    """Return the results of each card, with the axes that a table can use, and models on one scale."""
    if not is_reported(results):
        return [pool_models(results)]
    found = []
    for card in by_model(results):
        run, samples = card.run, card.samples
        is_bench = run.fingerprint[REPORTER] == LLAMA_BENCH
        if is_bench and (samples["n"] == MIXED_TEST).any():
            log.warning(
                "Tests that mix prompt and generation have no batch size, so only `compare` uses them."
            )
            if (samples := samples[samples["n"] != MIXED_TEST]).empty:
                continue
        strata = [
            name
            for name in run.axes
            if key(name) in map(key, ignore) or (is_bench and name in (MODEL, "test"))
        ]
        axes = {name: kind for name, kind in run.axes.items() if name not in strata}
        found.append(on_one_scale(replace(run, axes=axes), samples, strata) if strata else card)
    return found


def by_model(results: Results) -> list[Results]:
    """Return the results of each card, with the model, the test and each setting that varies as axes."""
    if not is_reported(results):
        return [results]
    samples = results.samples
    named = samples[samples["device"] != ""]
    # Each backend has its own name for a card, so only the names within one build tell cards apart.
    if (named.groupby("variant")["device"].nunique() > 1).any():
        return [_card(results.run, part, str(device)) for device, part in samples.groupby("device")]
    devices = sorted(named["device"].unique())
    if len(devices) > 1:
        log.warning("The variants ran on %s. They are compared as on one card.", " and ".join(devices))
    return [_card(results.run, samples, " / ".join(devices))]


def column_names(results: Results) -> set[str]:
    """Return the names of the columns that could be axes."""
    return {*results.run.axes, *_settings(results.samples)} - {"device", "settings"}


def _card(run: Run, samples: pd.DataFrame, device: str) -> Results:
    settings = _settings(samples)
    samples = samples.join(settings)
    if run.fingerprint[REPORTER] == LLAMA_BENCH:
        axes = [MODEL, "test", "type", "n", *["depth"] * bool(samples["depth"].any())]
        alike = samples.groupby(["variant", MODEL, "test", "n", "depth"])
        axes += [name for name in settings if (alike[name].nunique() > 1).any()]
        across = samples.groupby([MODEL, "n", "depth"])
        if differing := [
            name for name in settings if name not in axes and (across[name].nunique() > 1).any()
        ]:
            log.warning(
                "The variants were run with different %s, which counts as part of each.", ", ".join(differing)
            )
        # A table without a test column is taken to hold the test that its model has elsewhere.
        stated = (
            samples["test"]
            .where(samples["test"] != "")
            .groupby([samples[name] for name in (MODEL, "n", "depth")])
        )
        only = stated.transform("first").where(stated.transform("nunique") == 1)
        samples["test"] = only.fillna(samples["test"])
    else:
        axes = [name for name in _SIZES if name in settings]
        axes += [name for name in settings if name not in axes and settings[name].nunique() > 1]
    samples = samples.assign(**{name: _typed(samples[name]) for name in axes if name in settings})
    fingerprint = {**run.fingerprint, **({"device": device} if device else {})}
    form = "thresholds" if run.fingerprint[REPORTER] == LLAMA_BENCH else run.form
    fields = {name: getattr(run, name) for name in ("space", "arch", "unit", "notes")}
    return imported(samples, axes, fingerprint=fingerprint, form=form, **fields)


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
