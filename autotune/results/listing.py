"""What a set of results holds, as a summary or as tidy CSV."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from autotune.errors import AutotuneError, suggest
from autotune.files import SQLITE_MAGIC, starts_with
from autotune.results.frames import from_columns
from autotune.results.loading import load_results
from autotune.results.model import Results, Status
from autotune.results.reported import is_reported, narrowed
from autotune.results.store import Store
from autotune.results.text.tidy import to_csv
from autotune.table.display import visible

_MOST_CAUSES = 10


def tidy_csv(
    paths: Iterable[str | PathLike[str]],
    *,
    arch: str | None = None,
    space: str | None = None,
    device: str | None = None,
) -> str:
    """The measurements that `fit` would use, as one tidy CSV. The keywords choose among several."""
    found = load_results(paths, arch=arch, space=space)
    if device is not None:
        cards = {each.run.fingerprint.get("device", "") for each in found}
        found = [each for each in found if each.run.fingerprint.get("device", "") == device]
        if not found:
            raise AutotuneError(f"There are no results for the card {device!r}. {suggest(device, cards)}")
    runs = [each.run for each in found]
    for flag, choices, clash in (
        ("--space", {run.space for run in runs}, len({run.space for run in runs}) > 1),
        (
            "--device",
            {run.fingerprint.get("device", "") for run in runs},
            len({run.arch for run in runs}) < len(runs),
        ),
        ("--arch", {run.arch for run in runs}, len({(frozenset(run.axes), run.unit) for run in runs}) > 1),
    ):
        if clash:
            raise AutotuneError(
                f"One CSV cannot hold all of these. Choose with {flag}: "
                f"{', '.join(map(repr, sorted(choices)))}."
            )
    return to_csv(found)


def summary(
    paths: Iterable[str | PathLike[str]], *, arch: str | None = None, space: str | None = None
) -> str:
    """Every run, superseded ones too, with its size, its fingerprint and its failures by cause."""
    parts: list[str] = []
    for path in map(Path, paths):
        if not starts_with(path, SQLITE_MAGIC):
            parts += [_describe(each, path.name) for each in load_results(path, arch=arch, space=space)]
            continue
        with Store(path) as store:
            for run_id, run in store.runs().items():
                if arch in (None, run.arch) and space in (None, run.space):
                    results = from_columns(run, store.cell_columns(run_id))
                    cards = narrowed(results, ()) if is_reported(results) else [results]
                    parts += [
                        _describe(each, f"run {run_id}, started {store.started(run_id)}") for each in cards
                    ]
    return "\n\n".join(parts) or "No runs."


def _describe(results: Results, origin: str) -> str:
    run, samples = results.run, results.samples
    failed = samples[samples["status"] != Status.OK.value]
    problems, cells = (_distinct(samples, columns) for columns in (list(run.axes), [*run.axes, "variant"]))
    lines = [
        f"{problems} problems, {cells} cells ({len(failed)} failed), {len(samples) - len(failed)} samples",
        f"axes: {', '.join(run.axes)}",
        f"variants: {', '.join(each.name for each in run.variants)}",
        *(f"{key}: {value}" for key, value in run.fingerprint.items()),
        *run.notes,
    ]
    for flags, count in samples["flags"].value_counts().items():
        lines += [f"samples flagged {flags}: {count}"] * bool(flags)
    causes = failed.assign(detail=[each.strip().partition("\n")[0][:160] for each in failed["detail"]])
    groups = sorted(causes.groupby(["status", "detail"]), key=lambda group: -len(group[1]))
    for (status, detail), rows in groups[:_MOST_CAUSES]:
        lines.append(f"{len(rows)} {status} ({', '.join(rows['variant'].unique())}){detail and ': '}{detail}")
    if len(groups) > _MOST_CAUSES:
        lines.append(f"and {len(groups) - _MOST_CAUSES} more causes")
    return "\n  ".join(map(visible, [f"{run.space} on {run.arch} ({origin})", *lines]))


def _distinct(samples: pd.DataFrame, columns: Sequence[str]) -> int:
    return len(samples[list(columns)].drop_duplicates()) if columns else min(len(samples), 1)
