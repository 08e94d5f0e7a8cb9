"""`test-backend-ops perf`: its console and SQL forms, and `compare-llama-bench.py`'s tables of it."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from autotune.results.frames import imported
from autotune.results.importers import Importer, Source
from autotune.results.importers.llama_cpp import logged_arch, variant_names
from autotune.results.model import Results, Status
from autotune.results.reported import BACKEND_OPS, REPORTER, STORED_AXES
from autotune.results.text.numerals import measurements
from autotune.results.text.records import sql_sheets
from autotune.results.text.sheets import NoTimingsError, Sheet, find_sheets, has_header, key, without_colours
from autotune.results.text.tidy import MEASURE

_SIGNS = re.compile(r"\bop_params\b|^\s*Backend \d+/\d+|^\s*[A-Z_0-9]+\(\w+=.*\):", re.MULTILINE)
# A backend may log between a case's name and its result, so they are matched apart.
_CONSOLE = re.compile(
    r"^\s*Backend \d+/\d+(?:: | \()(?P<backend>[^\s)]+)"
    r"|^\s*Device description: (?P<device>.*)"
    r"|^[ \t]*(?P<op>[A-Z][A-Z0-9_]*)\((?P<params>(?:\w+=.*?)?)\):"
    r"|\b\d+ runs -\s*(?P<time>\d+(?:[.,]\d+)?) us/run"
    r"|(?P<unsupported>not supported)(?: \[.*\])?\s*$",
    re.MULTILINE,
)
_RATE = re.compile(r"([KMGT]?FLOPS|Bandwidth \(GB/s\))\s+(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class OpRow:
    """One case on one backend."""

    op: str
    # As printed: {"type_a": "q4_0", "m": "4096", "bs": "[1,1]"}.
    params: Mapping[str, str]
    # None if the backend does not support the case.
    time_us: float | None
    backend: str
    device: str


def parse(text: str, source: str = "test-backend-ops' output") -> list[OpRow]:
    """Return the cases in console or SQL output. Colours and log lines are skipped."""
    text = without_colours(text)
    is_sql = re.search(r"INSERT\s+INTO\b.*\bop_params\b", text, re.IGNORECASE)
    sheets = sql_sheets(text, source) if is_sql else find_sheets(text, source, recognises)
    rows = [row for sheet in sheets for row in rows_of(sheet)] if sheets else list(_console(text))
    _require_timings(rows, source)
    return rows


def to_results(source: Source, rows: Sequence[OpRow]) -> list[Results]:
    """Return the results of each operation, with a variant for each backend."""
    _require_timings(rows, str(source.path))
    # CUDA0 and CUDA1 are two cards of one backend.
    kinds = {row.backend: row.backend.rstrip("0123456789") for row in rows if row.time_us is not None}
    names = variant_names(source, set(kinds.values()))
    named = [replace(row, backend=names[kinds[row.backend]]) for row in rows if row.backend in kinds]
    return _by_op(named, logged_arch(source.text), "us", {})


def _require_timings(rows: Sequence[OpRow], source: str) -> None:
    if all(row.time_us is None for row in rows):
        raise NoTimingsError(
            f"{source}: it holds no timings. Run `test-backend-ops perf` with its console output or --output "
            "sql; the CSV form has no timing columns."
        )


def recognises(keys: Sequence[str]) -> bool:
    return "op_name" in keys and "op_params" in keys


def rows_of(sheet: Sheet) -> Iterator[OpRow]:
    titles = sheet.titles
    if not recognises(list(titles)) or "time_us" not in titles:
        return
    times = measurements(sheet, titles["time_us"])
    for cells, time in zip(sheet.rows[list(titles.values())].itertuples(index=False), times, strict=True):
        row = dict(zip(titles, cells, strict=True))
        supported = row.get("supported") != "0"
        if row.get("test_mode", "perf") == "perf" and (abs(time) > 0 or not supported):
            backend, device = row.get("backend_name", ""), row.get("device_description", "")
            yield OpRow(
                row["op_name"], _params(row["op_params"]), time if supported else None, backend, device
            )


def _is_comparison(keys: Sequence[str]) -> bool:
    return "ggml_op" in keys and "op_parameters" in keys


def _compared_rows(sheet: Sheet) -> Iterator[OpRow]:
    """Yield a comparison's cases, with a build's name as the backend and 1 / rate as the time."""
    cases = sheet.rows.rename(columns=key).to_dict("records")
    for match in filter(None, map(_RATE.fullmatch, sheet.rows)):
        for case, rate in zip(cases, measurements(sheet, match[0]), strict=True):
            if not math.isnan(rate):
                params = _params(case["op_parameters"])
                yield OpRow(
                    case["ggml_op"], params, 1 / rate if rate else math.inf, match[2], case.get("backend", "")
                )


def _console(text: str) -> Iterator[OpRow]:
    backend, device, case = "", "", None
    for match in _CONSOLE.finditer(text):
        if match["backend"]:
            backend, device, case = match["backend"], "", None
        elif match["device"]:
            device = match["device"].strip()
        elif match["op"]:
            case = match
        elif case:
            time = float(match["time"].replace(",", ".")) if match["time"] else None
            yield OpRow(case["op"], _params(case["params"]), time, backend, device)
            case = None


def _params(text: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+)=(\[[^\]]*\]|[^,]*)", text))


def _by_op(rows: Sequence[OpRow], arch: str, unit: str, fingerprint: Mapping[str, str]) -> list[Results]:
    axes, records = STORED_AXES[BACKEND_OPS], []
    for row in rows:
        settings = {"type" if name == "type_a" else name: value for name, value in row.params.items()}
        time, status = (math.nan, Status.UNSUPPORTED) if row.time_us is None else (row.time_us, Status.OK)
        case = row.op.lower(), row.device, json.dumps(settings, sort_keys=True)
        records.append((*case, row.backend, time, status.value))
    fingerprint = {REPORTER: BACKEND_OPS, **fingerprint}
    return [
        imported(part, axes, space=str(op), arch=arch, unit=unit, fingerprint=fingerprint)
        for op, part in pd.DataFrame(records, columns=["op", *axes, "variant", "time", "status"]).groupby(
            "op"
        )
    ]


def _detect(source: Source) -> float:
    # It is below llama-bench's, because a log of that tool may open with a run of this one's tests.
    return 0.7 * bool(_SIGNS.search(source.text) or has_header(source.text, _is_comparison))


def _read(source: Source) -> list[Results]:
    if rows := [row for sheet in source.sheets(_is_comparison) for row in _compared_rows(sheet)]:
        source.refuse_label()
        return _by_op(rows, "", "relative", {MEASURE: "throughput"})
    return to_results(source, parse(source.text, str(source.path)))


PLUGINS = (Importer(BACKEND_OPS, "Its console or SQL output, or a comparison of two runs.", _detect, _read),)
