"""`test-backend-ops perf`: its console and SQL forms, and `compare-llama-bench.py`'s tables of it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from autotune.errors import AutotuneError
from autotune.results.importers.records import sql_sheets, without_colours
from autotune.results.numerals import measurements
from autotune.results.sheets import Sheet, find_sheets, key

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
    """The cases in console or SQL output. Colours and log lines are passed over."""
    text = without_colours(text)
    rows = rows_in(text, source)
    if all(row.time_us is None for row in rows):
        raise no_timings(source)
    return rows


def no_timings(source: str) -> AutotuneError:
    return AutotuneError(
        f"{source}: it holds no timings. Run `test-backend-ops perf` with its console output or --output "
        "sql; "
        "the CSV form has no timing columns."
    )


def recognises(keys: Sequence[str]) -> bool:
    return "op_name" in keys and "op_params" in keys


def looks_like(text: str) -> bool:
    return bool(re.search(r"\bop_params\b|^\s*Backend \d+/\d+|^\s*[A-Z_0-9]+\(\w+=.*\):", text, re.MULTILINE))


def rows_in(text: str, source: str) -> list[OpRow]:
    if re.search(r"INSERT\s+INTO\b.*\bop_params\b", text, re.IGNORECASE):
        return [row for sheet in sql_sheets(text, source) for row in rows_of(sheet)]
    if sheets := find_sheets(text, source, recognises):
        return [row for sheet in sheets for row in rows_of(sheet)]
    return list(_console(text))


def rows_of(sheet: Sheet) -> Iterator[OpRow]:
    titles = {key(title): title for title in sheet.rows}
    if not recognises(list(titles)) or "time_us" not in titles:
        return
    times = measurements(sheet, titles["time_us"])
    for cells, time in zip(sheet.rows[list(titles.values())].itertuples(index=False), times, strict=True):
        row = dict(zip(titles, cells, strict=True))
        supported = row.get("supported") != "0"
        if row.get("test_mode", "perf") == "perf" and (time > 0 or not supported):
            backend, device = row.get("backend_name", ""), row.get("device_description", "")
            yield OpRow(
                row["op_name"], _params(row["op_params"]), time if supported else None, backend, device
            )


def compared_rows(text: str, source: str) -> list[OpRow]:
    """The cases of a comparison, with a build's name for the backend and one over its rate for the time."""
    rows = []
    for sheet in find_sheets(text, source, lambda keys: {"ggml_op", "op_parameters"} <= set(keys)):
        titles = {key(title): title for title in sheet.rows}
        cases = sheet.rows[[titles["ggml_op"], titles["op_parameters"]]].to_numpy().tolist()
        cards = sheet.rows[titles["backend"]].tolist() if "backend" in titles else [""] * len(cases)
        for match in filter(None, map(_RATE.fullmatch, sheet.rows)):
            for (op, params), card, rate in zip(cases, cards, measurements(sheet, match[0]), strict=True):
                if rate > 0:
                    rows.append(OpRow(op, _params(params), 1 / rate, match[2], card))
    return rows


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
