"""What the files of other autotuners have in common: a time for each problem and configuration."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from autotune.errors import AutotuneError
from autotune.results.frames import COLUMNS, imported
from autotune.results.importers import Source
from autotune.results.model import Results
from autotune.results.reported import REPORTER
from autotune.results.text.parameters import Params
from autotune.results.text.sheets import HeaderTest, Sheet, as_name


def only_sheet(source: Source, is_header: HeaderTest) -> Sheet:
    """Return the one table that a tuner's file has."""
    sheets = source.sheets(is_header)
    if not sheets or sheets[0].rows.empty:
        raise source.no_timings()
    if len(sheets) > 1:
        raise AutotuneError(f"{source.path}: it holds several pasted tables. Save each in a file of its own.")
    return sheets[0]


def tuner_results(
    source: Source,
    samples: pd.DataFrame,
    params: Mapping[str, Params],
    *,
    tool: str,
    space: str,
    arch: str = "",
    device: str = "",
) -> Results:
    """Return the results in a frame of axes, `variant` and `time` in microseconds.

    The user's label goes before each variant's name.
    """
    prefix = f"{source.label}_" if source.label else ""
    return imported(
        samples.assign(variant=prefix + samples["variant"].astype(str)),
        [name for name in samples if name not in COLUMNS],
        space=space,
        arch=arch,
        params={prefix + name: each for name, each in params.items()},
        notes=(f"The timings were taken by {tool}'s tuner, with its own method and checks.",),
        fingerprint={REPORTER: tool, **({"device": device} if device else {})},
    )


def problem_frame(source: Source, problems: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Return JSON objects as a column for each axis. A size that a problem lacks is 0."""
    source.columns.seen.update(name for each in problems for name in each)
    axes = {}
    for name in dict.fromkeys(name for each in problems for name in each):
        values = [each.get(name) for each in problems]
        if source.columns.is_ignored(name):
            continue
        if all(isinstance(each[name], int | float) for each in problems if name in each):
            values = [int(each) if isinstance(each, bool) else each or 0 for each in values]
        else:
            values = [str(each).removeprefix("torch.") for each in values]
        axes[as_name(name) + "_" * (name in (*COLUMNS, "arch"))] = values
    return pd.DataFrame(axes, index=range(len(problems)))


def as_params(config: Mapping[str, Any]) -> Params:
    """Return a configuration as a variant's parameters. A list or None becomes its JSON text."""
    return {
        name: each if isinstance(each, int | float | str) else json.dumps(each)
        for name, each in config.items()
    }


def json_cells(sheet: Sheet, title: str) -> dict[str, dict[str, Any]]:
    """Return the JSON object in each distinct cell of a column."""
    objects = {}
    for cell in sheet.rows[title].cat.categories:
        try:
            objects[cell] = {**json.loads(cell)}
        except (ValueError, TypeError, RecursionError) as error:
            raise AutotuneError(
                f"{sheet.place(title, cell)}: it is not a JSON object. Mend or delete that line."
            ) from error
    return objects
