"""From a recording to a table, and to a module that makes the kernel follow it."""

import dataclasses
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from autotune.arguments import checked
from autotune.errors import AutotuneError
from autotune.export.triton import axis_value
from autotune.learn import FitOptions
from autotune.results.text.parameters import variant_name
from autotune.space.loading import space_of
from autotune.sweep.sweeping import SweepOptions
from autotune.triton.digest import code_digest
from autotune.triton.recording import TritonRecording, pickled
from autotune.triton.replay import Launch, Replay
from autotune.tuning import Tuning, run_tuning


@checked
def tune_triton(
    recording: TritonRecording,
    out: str | PathLike[str] = "autotune-out",
    sweep_options: SweepOptions | None = None,
    fit_options: FitOptions | None = None,
    *,
    budget: str | None = None,
    reference: Callable[..., Any] | None = None,
    tolerance: float | None = None,
    scratch: Sequence[str] = (),
    timing: Mapping[str, Any] | None = None,
) -> Tuning:
    """Tune a kernel on its recorded launches, and write `OUT/KERNEL_table.py`, whose `apply` steers it.

    `reference` takes the kernel's arguments by name, and writes the outputs that the kernel should. Without
    it, the configuration that the recorded run used is trusted. `tolerance` and `scratch` are as in a Python
    space's `[runner]`, and `timing` is its `[timing]`.
    """
    started = time.monotonic()
    if not recording.counts:
        raise AutotuneError(f"{recording.name} was never launched inside `with record_triton(...)`.")
    sweeping = sweep_options or SweepOptions(progress=True)
    if sweeping.values:
        raise AutotuneError("Only recorded launches can be timed. Record the sizes, in place of `values`.")
    tuner, kinds = recording._tuner, list(map(_kind_of, zip(*recording.counts, strict=True)))
    launches = {tuple(map(axis_value, kinds, key)): each for key, each in recording._launches.items()}
    variants = _variants(recording._numbers, launches.values())
    hooks = list(dict.fromkeys(each.pre_hook for each in tuner.configs))
    digest = code_digest(tuner.fn, hooks, reference)
    replay = Replay(tuner.fn, tuner.configs, recording._numbers, launches, reference, digest)
    [(trusted, _)] = Counter(each.trusted for each in launches.values()).most_common(1)
    by_count: dict[int, list[dict[str, Any]]] = {}
    for row, launch in launches.items():
        by_count.setdefault(launch.count, []).append(dict(zip(recording.keys, row, strict=True)))
    document = {
        "name": f"{recording.name}_table",
        "runner": {
            "kind": "python",
            "module": pickled(replay, f"{recording.name} or its reference"),
            "trusted": None if reference else variants[trusted]["name"],
            "tolerance": tolerance,
            "scratch": list(scratch),
        },
        "timing": dict(timing or {}),
        "axes": {key: {"kind": kind} for key, kind in zip(recording.keys, kinds, strict=True)},
        "workload": [{"weight": count, "cases": cases} for count, cases in by_count.items()],
        "variants": list(variants.values()),
    }
    # Messages name this file, and a cluster's machines must have it. A notebook's cell is in none.
    source = Path(tuner.base_fn.__code__.co_filename)
    try:
        space = space_of(document, source.resolve() if source.is_file() else Path(__file__))
    except AutotuneError as error:
        raise AutotuneError(f"{recording.name}: {error}") from error
    # The worker needs the memory that this process's run has left cached.
    sys.modules["torch"].cuda.empty_cache()
    sweeping = dataclasses.replace(sweeping, budget=budget or sweeping.budget)
    one_kind = "Give the cards of one kind, and then the others with the same `out`."
    return run_tuning(space, Path(out), sweeping, fit_options, "triton", True, started, one_kind)[0]


def _kind_of(values: Sequence[Any]) -> str:
    if all(isinstance(each, int) for each in values):
        return "int"
    return "float" if all(isinstance(each, int | float) for each in values) else "category"


def _variants(
    numbers: Mapping[frozenset[tuple[str, Any]], int], launches: Iterable[Launch]
) -> dict[int, dict[str, Any]]:
    """Return the `[[variants]]` entry of each configuration that some launch allows, by its number."""
    allowed = [each.allowed for each in launches]
    variants = {}
    for identity, number in sorted(numbers.items(), key=lambda item: item[1]):
        if any(each is None or number in each for each in allowed):
            params = dict(sorted(identity))
            # Triton's own files are imported under the same names.
            name = variant_name(dict(identity - {("num_ctas", 1)}))
            variants[number] = {"name": name, "params": params}
    return variants
