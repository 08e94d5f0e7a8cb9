"""The time in what a command printed or wrote."""

import json
import math
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.files import read_text
from autotune.runners.command.options import TimeSource

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_TRACES = "**/*kernel_trace.csv"
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_TAKES: dict[str, Callable[[Sequence[float]], float]] = {
    "only": lambda times: times[0],
    "first": lambda times: times[0],
    "last": lambda times: times[-1],
    "median": statistics.median,
    "min": min,
    "sum": sum,
}


def time_us(source: TimeSource, out: str, err: str, scratch: Path) -> float:
    """Return the time. Raise `AutotuneError` unless there is one, or several and a rule for them."""
    is_trace = source.format == "rocprofv3"
    if glob := source.file or (_TRACES if is_trace else None):
        texts = {str(path.relative_to(scratch)): read_text(path) for path in sorted(scratch.glob(glob))}
        if not texts:
            raise AutotuneError(f"it wrote no {glob} in {{scratch}}")
    else:
        texts = {"its output": out if source.pattern is None else f"{out}\n{err}"}
    times = [each for name, text in texts.items() for each in _times_us(source, text, name)]
    take = source.take or ("sum" if is_trace else "only")
    if not times:
        raise AutotuneError(
            f"there is no time at {source.pattern or source.json_path!r} in {', '.join(texts)}"
        )
    if take == "only" and len(times) > 1:
        raise AutotuneError(f"it gave {len(times)} times. Say which with `take`, or make it give one")
    time, failed = _TAKES[take](times), [each for each in times if not 0 <= each < math.inf]
    if not (0 < time < math.inf and not failed):
        raise AutotuneError(f"it gave a time of {(*failed, time)[0]:g} us")
    return time


def _times_us(source: TimeSource, text: str, name: str) -> list[float]:
    if source.format:
        return _in_format(source, text, name)
    if source.pattern is not None:
        found = re.findall(source.pattern, _COLOURS.sub("", text), re.MULTILINE)
    else:
        steps = re.findall(r"[^.\[\]]+", str(source.json_path).removeprefix("$"))
        if not (documents := list(_documents(text))):
            raise AutotuneError(f"{name} holds no valid JSON object or list")
        found = [each for document in documents for each in _at(document, steps)]
    numbers = [_number(each) for each in found]
    if source.unit == "per_s":
        return [1e6 / each if each else math.inf for each in numbers]
    return [each * _MICROSECONDS[str(source.unit)] for each in numbers]


def _in_format(source: TimeSource, text: str, name: str) -> list[float]:
    # They import pandas, which would double the time that a fleet's worker takes to start.
    from autotune.results.importers import backend_ops, llama_bench, rocprof

    if source.format == "rocprofv3":
        return [each.time_us for each in rocprof.parse(text, name, kernel=source.kernel)]
    if source.format == "llama-bench":
        return [statistics.median(each.times_us or (0,)) for each in llama_bench.parse(text, name)]
    return [each.time_us for each in backend_ops.parse(text, name) if each.time_us is not None]


def _number(value: Any) -> float:
    try:
        return float(str(value))
    except ValueError as error:
        raise AutotuneError(f"{str(value)[:60]!r} is not a number such as 1234.5") from error


def _documents(text: str) -> Iterator[Any]:
    """Yield each JSON object or list that starts a line, which skips log lines and reads JSON Lines."""
    end = 0
    for match in re.finditer(r"^[ \t]*(?=[{\[])", text, re.MULTILINE):
        if match.end() >= end:
            try:
                document, end = json.JSONDecoder().raw_decode(text, match.end())
            except (ValueError, RecursionError):
                continue
            yield document


def _at(value: Any, steps: Sequence[str]) -> list[Any]:
    """Return the value that the steps lead to, or the items of a list there."""
    for step in steps:
        try:
            value = value[int(step)] if isinstance(value, list) else value[step]
        except (LookupError, TypeError, ValueError):
            return []
    return value if isinstance(value, list) else [value]
