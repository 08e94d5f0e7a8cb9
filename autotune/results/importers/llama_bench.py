"""`llama-bench` in each of its forms, and the tables of `compare-llama-bench.py`."""

import json
import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import pandas as pd

from autotune.errors import AutotuneError
from autotune.results.frames import imported
from autotune.results.ggml_types import main_type, split_description
from autotune.results.importers import Importer, Source
from autotune.results.importers.llama_cpp import logged_arch, variant_names
from autotune.results.model import Results
from autotune.results.reported import LLAMA_BENCH, MIXED_TEST, REPORTER, STORED_AXES
from autotune.results.text.numerals import measurements
from autotune.results.text.records import json_sheets, sql_sheets
from autotune.results.text.sheets import Sheet, find_sheets, has_header, key, without_colours
from autotune.results.text.tidy import MEASURE, has_own_captions
from autotune.results.text.timings import read_timings, spread_detail

log = logging.getLogger(__name__)

# The titles under which the Markdown forms show each field of the other forms.
_TITLES = {
    **{"model_type": "model", "model_filename": "file", "avg_ts": "t_s", "backends": "backend"},
    **{"n_ubatch": "microbatch_size", "n_batch": "batch_size", "n_threads": "threads", "load_mode": "lm"},
    **{
        "n_gpu_layers": "ngl gpu_layers",
        "flash_attn": "fa flashattention",
        "gpu_info": "gpu",
        "cpu_info": "cpu",
    },
    **{"type_k": "k_type", "type_v": "v_type", "split_mode": "sm", "no_kv_offload": "nkvo", "no_host": "noh"},
    **{"use_mmap": "mmap", "embeddings": "embd", "no_op_offload": "nopo", "devices": "dev"},
    **{"tensor_split": "ts", "tensor_buft_overrides": "ot", "fit_target": "fitt", "fit_min_ctx": "fitc"},
}
_FIELDS = {title: field for field, titles in _TITLES.items() for title in titles.split()}
_NOT_SETTINGS = re.compile(
    r"model_.*|size|params|num_of_par|.*_info|build_.*|backends|n_u?batch|n_prompt|n_gen|n_depth|test(_time)?"
    r"|(avg|stddev|samples)_[nt]s|speedup|t_s_.*|column_\d+"
)
_TEST = re.compile(r"(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: ?@ ?d(\d+))?")
# llama-bench's defaults. Its Markdown leaves out a setting that has its default.
_BATCHES = {"n_batch": 2048, "n_ubatch": 512}
_BOOLEANS = {"yes": "1", "true": "1", "no": "0", "false": "0"}
_JSON = re.compile(r'"avg_ts"\s*:')
_BUILD = re.compile(r"^[> \t]*build: (\w+) \(\d+\).*$", re.MULTILINE)
_SQL = re.compile(r"INSERT\s+INTO\b.*\bavg_ts\b", re.IGNORECASE)
_NOTE = (
    "Timings are of whole models under llama-bench. `type` is the main tensor type of a model's file type "
    "(q4_K for Q4_K_M, iq2_xs for IQ2_S), and such a file holds other types too. `n` is the microbatch size."
)


@dataclass(frozen=True)
class BenchRow:
    """One test of one build."""

    # With its file type: `llama 8B Q4_K_M`.
    model: str
    # The main tensor type of the model's file type.
    type: str
    # Such as `pp512`, `tg128` or `pp512+tg128`. Empty if the table has no such column.
    test: str
    # The columns of each matrix product. None for a test that mixes prompt and generation.
    n: int | None
    depth: int
    # Every repetition where the form lists them, and otherwise their mean.
    tokens_per_s: tuple[float, ...]
    # A commit and its backends, or a comparison's column.
    build: str
    device: str
    settings: Mapping[str, str]
    # The standard deviation that the file gives beside a mean, as a fraction of it.
    spread: float = math.nan

    @property
    def times_us(self) -> tuple[float, ...]:
        """The time for one token."""
        return tuple(1e6 / each for each in self.tokens_per_s if each > 0)


def parse(text: str, source: str = "llama-bench's output") -> list[BenchRow]:
    """Return the tests in Markdown, CSV, JSON, JSONL or SQL output, or in a comparison."""
    rows = [row for sheet in sheets_in(without_colours(text), source) for row in rows_of(sheet)]
    if not rows:
        raise AutotuneError(f"{source}: it holds no timings. Did the run fail?")
    return rows


def to_results(source: Source, sheets: Sequence[Sheet]) -> list[Results]:
    """Return the tests in the sheets, with a variant for each build."""
    rows = _with_builds(source, sheets)
    if not rows:
        raise source.no_timings()
    names = variant_names(source, {row.build for row in rows})
    if any(key(title).startswith("t_s_") for sheet in sheets for title in sheet.rows):
        source.refuse_label()
        names = {build: build or source.variant for build in names}
    axes, records = STORED_AXES[LLAMA_BENCH], []
    for row in rows:
        n, settings = MIXED_TEST if row.n is None else row.n, json.dumps(row.settings, sort_keys=True)
        test = row.type, n, row.depth, row.model, row.test, row.device, settings, names[row.build]
        records += [
            (*test, 1 / rate if rate else math.inf, spread_detail(row.spread)) for rate in row.tokens_per_s
        ]
    samples = pd.DataFrame(records, columns=[*axes, "variant", "time", "detail"])
    run: dict[str, Any] = {
        "arch": logged_arch(source.text),
        "fingerprint": {REPORTER: LLAMA_BENCH, MEASURE: "t/s"},
    }
    return [imported(samples, axes, space=LLAMA_BENCH, unit="relative", notes=(_NOTE,), **run)]


def _with_builds(source: Source, sheets: Sequence[Sheet]) -> list[BenchRow]:
    """Return the tests. A pasted table's build is in the `build:` line below it, or the heading above."""
    tables = [(sheet, list(rows_of(sheet))) for sheet in sheets]
    tables = [(sheet, rows) for sheet, rows in tables if rows]
    footers = [
        (source.text.count("\n", 0, each.start()) + 1, each[1]) for each in _BUILD.finditer(source.text)
    ]
    commits = [
        next((name for line, name in footers if line > sheet.rows.index[0]), "") for sheet, _ in tables
    ]
    tests = [
        {(e.model, e.test, e.n, e.depth, *sorted(e.settings.items())) for e in rows} for _, rows in tables
    ]
    repeat_tests = len(set().union(*tests)) < sum(map(len, tests))
    # One label may stand for logs of several models, between which the build was updated.
    if len(set(commits) - {""}) > 1 and (repeat_tests or not source.label):
        builds = commits
    elif repeat_tests and has_own_captions([sheet for sheet, _ in tables]):
        builds = ["-".join(sheet.caption.split()) for sheet, _ in tables]
    else:
        builds = [""] * len(tables)
    return [
        replace(row, build=f"{build} {row.build}".strip()) if "avg_ts" in map(_field, sheet.rows) else row
        for (sheet, rows), build in zip(tables, builds, strict=True)
        for row in rows
    ]


def sheets_in(text: str, source: str) -> list[Sheet]:
    if _JSON.search(text):
        return json_sheets(text, source, "avg_ts")
    if _SQL.search(text):
        return sql_sheets(text, source)
    # A `build:` line ends a table, also one that was copied with tabs. Blank lines keep the line numbers.
    ends = [0, *(each.start() for each in _BUILD.finditer(text)), len(text)]
    parts = (
        "\n" * text.count("\n", 0, start) + _BUILD.sub("", text[start:end]) for start, end in pairwise(ends)
    )
    return [sheet for part in parts for sheet in find_sheets(part, source, recognises)]


def _field(title: str) -> str:
    return _FIELDS.get(key(title), key(title))


def recognises(keys: Sequence[str]) -> bool:
    has_rate = any(each in ("avg_ts", "t_s") or each.startswith("t_s_") for each in keys)
    return has_rate and ("model" in keys or "model_type" in keys)


def rows_of(sheet: Sheet) -> Iterator[BenchRow]:
    fields = {_field(title): title for title in sheet.rows}
    if not recognises(list(fields)):
        return
    compared = [title for field, title in fields.items() if field.startswith("t_s_")]
    # `T/S MASTER` was capitalised as a whole.
    columns = {(title if title[0] == "t" else title.lower())[3:].strip(" _"): title for title in compared}
    columns = columns or {"": fields["avg_ts"]}
    rates = {build: read_timings(sheet, title) for build, title in columns.items()}
    if "stddev_ts" in fields and "" in rates:
        rates[""] = replace(rates[""], spreads=measurements(sheet, fields["stddev_ts"]) / rates[""].values)
    means = {build: list(zip(each.values, each.spreads, strict=True)) for build, each in rates.items()}
    counts = {
        field: measurements(sheet, fields[field]).tolist()
        for field in (*_BATCHES, "n_prompt", "n_gen", "n_depth")
        if field in fields
    }
    for at, (line, *cells) in enumerate(sheet.rows[list(fields.values())].itertuples()):
        row, place = dict(zip(fields, cells, strict=True)), f"{sheet.source}: line {line}"
        model, tensor_type = _model(row["model_type"], place)
        test, n, depth = _test(row, {field: values[at] for field, values in counts.items()}, place)
        try:
            samples = tuple(map(float, row.get("samples_ts", "").split()))
        except ValueError as error:
            raise AutotuneError(f"{place}: samples_ts must be a list of numbers.") from error
        commit = f"{row.get('build_commit', '')} {row.get('backends', '').lower()}".strip()
        device = " ".join((row.get("gpu_info") or row.get("cpu_info", "")).split())
        settings = {
            k: _BOOLEANS.get(v.lower(), v) for k, v in row.items() if v and not _NOT_SETTINGS.fullmatch(k)
        }
        for build, values in means.items():
            mean, spread = (math.nan, math.nan) if samples else values[at]
            if samples or not math.isnan(mean):
                rate = samples or (mean,)
                yield BenchRow(
                    model, tensor_type, test, n, depth, rate, build or commit, device, settings, spread
                )


def _model(description: str, place: str) -> tuple[str, str]:
    model, file_type = split_description(description) or ("", "")
    if not file_type:
        raise AutotuneError(
            f"{place}: the model {description!r} names no file type, such as Q4_K_M. Add it, or delete "
            "the row."
        )
    if not (tensor_type := main_type(file_type)):
        log.warning("%s: the main tensor type of %s is unknown, so it keeps that name.", place, file_type)
    return f"{model.lower()} {file_type}".strip(), tensor_type or file_type.lower()


def _test(row: Mapping[str, str], counts: Mapping[str, float], place: str) -> tuple[str, int | None, int]:
    for field, count in counts.items():
        if not (0 <= count < 2**53 and count.is_integer()):
            raise AutotuneError(f"{place}: {field} must be a whole number, not {row[field]!r}.")
    prompt, generated, depth = (int(counts.get(each, 0)) for each in ("n_prompt", "n_gen", "n_depth"))
    if "test" in row:
        match = _TEST.fullmatch(row["test"].lower())
        if not match or not (match[1] or match[2]):
            raise AutotuneError(
                f"{place}: the test {row['test']!r} is not of the form pp512, tg128 or pp512 @ d1024."
            )
        prompt, generated, depth = int(match[1] or 0), int(match[2] or 0), int(match[3] or depth)
    if not (prompt or generated or counts.keys() & _BATCHES):
        raise AutotuneError(
            f"{place}: the batch size is unknown. The table needs a column `test` or `n_ubatch`."
        )
    batch = int(min(counts.get(field, default) for field, default in _BATCHES.items()))
    test = "+".join([f"pp{prompt}"] * bool(prompt) + [f"tg{generated}"] * bool(generated))
    return test, None if prompt and generated else 1 if generated else min(prompt or batch, batch), depth


def _detect(source: Source) -> float:
    return 0.8 * bool(
        _JSON.search(source.text) or _SQL.search(source.text) or has_header(source.text, recognises)
    )


def _read(source: Source) -> list[Results]:
    return to_results(source, sheets_in(source.text, str(source.path)))


PLUGINS = (Importer(LLAMA_BENCH, "Its output in any form, or compare-llama-bench.py's.", _detect, _read),)
