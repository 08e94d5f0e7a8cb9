"""Printing results, as a summary or as tidy CSV."""

from collections.abc import Iterable
from pathlib import Path
from statistics import median

from autotune.errors import AutotuneError, suggest
from autotune.files import SQLITE_MAGIC, starts_with
from autotune.results.loading import File, load_results, stored_runs
from autotune.results.model import Results, Status
from autotune.results.reported import narrowed
from autotune.results.store import Store
from autotune.results.text.tidy import to_csv
from autotune.table.display import visible

_MOST_CAUSES = 10


def tidy_csv(
    paths: Iterable[File], *, arch: str | None = None, space: str | None = None, device: str | None = None
) -> str:
    """Return the measurements that `fit` would use, as one tidy CSV. The keywords choose among several."""
    found = load_results(paths, arch=arch, space=space)
    if device is not None:
        cards = {each.run.fingerprint.get("device", "") for each in found}
        found = [each for each in found if each.run.fingerprint.get("device", "") == device]
        if not found:
            raise AutotuneError(f"There are no results for the card {device!r}. {suggest(device, cards)}")
    runs = [each.run for each in found]
    _refuse_mix(len({run.space for run in runs}) > 1, "--space", {run.space for run in runs})
    cards = {run.fingerprint.get("device", "") for run in runs}
    _refuse_mix(len(archs := {run.arch for run in runs}) < len(runs), "--device", cards)
    _refuse_mix(len({(frozenset(run.axes), run.unit) for run in runs}) > 1, "--arch", archs)
    return to_csv(found)


def _refuse_mix(is_mixed: bool, flag: str, choices: set[str]) -> None:
    if is_mixed:
        listed = ", ".join(map(repr, sorted(choices)))
        raise AutotuneError(f"One CSV cannot hold all of these. Choose with {flag}: {listed}.")


def summary(paths: Iterable[File], *, arch: str | None = None, space: str | None = None) -> str:
    """Describe every run, superseded ones too, with its size, its fingerprint and its failures by cause."""
    parts: list[str] = []
    for path in map(Path, paths):
        if not starts_with(path, SQLITE_MAGIC):
            parts += [_describe(each, path.name) for each in load_results(path, arch=arch, space=space)]
            continue
        for results, _, started, run_id in stored_runs(path):
            if arch in (None, results.run.arch) and space in (None, results.run.space):
                origin, clocks = f"run {run_id}, started {started}", _clocks(path, run_id)
                parts += [_describe(each, origin) + clocks for each in narrowed(results, ())]
    return "\n\n".join(parts) or "No runs."


def _clocks(path: Path, run_id: int) -> str:
    """Return a line on the device's clock at the run's samples, or "" if it was never read."""
    with Store(path) as store:
        clocks = [mhz for each in store.clocks(run_id).values() for mhz in each if mhz]
    if not clocks:
        return ""
    return f"\n  clock at the samples: median {median(clocks):g} MHz, from {min(clocks):g} to {max(clocks):g}"


def _describe(results: Results, origin: str) -> str:
    run, samples = results.run, results.samples
    failed = samples[samples["status"] != Status.OK.value]
    timed, cells = len(samples) - len(failed), samples[[*run.axes, "variant"]].drop_duplicates()
    problems = len(cells[list(run.axes)].drop_duplicates()) if run.axes else min(len(cells), 1)
    lines = [
        f"{problems} problems, {len(cells)} cells ({len(failed)} failed), {timed} samples",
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
