"""`llama-bench` in each of its forms, and the tables of `compare-llama-bench.py`."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from autotune.errors import AutotuneError
from autotune.results.ggml_types import main_type, split_description
from autotune.results.importers.records import json_sheets, sql_sheets, without_colours
from autotune.results.numerals import measurements
from autotune.results.sheets import Sheet, find_sheets, key, recode

log = logging.getLogger(__name__)

# The titles of the Markdown forms, as the fields of the other forms.
_FIELDS = {
    **{"model": "model_type", "backend": "backends", "gpu": "gpu_info", "cpu": "cpu_info", "t_s": "avg_ts"},
    **{
        "microbatch_size": "n_ubatch",
        "batch_size": "n_batch",
        "threads": "n_threads",
        "file": "model_filename",
    },
    **{
        "ngl": "n_gpu_layers",
        "gpu_layers": "n_gpu_layers",
        "fa": "flash_attn",
        "flashattention": "flash_attn",
    },
    **{
        "k_type": "type_k",
        "v_type": "type_v",
        "sm": "split_mode",
        "nkvo": "no_kv_offload",
        "mmap": "use_mmap",
    },
    **{"embd": "embeddings", "nopo": "no_op_offload", "noh": "no_host", "dev": "devices", "lm": "load_mode"},
    **{"ts": "tensor_split", "ot": "tensor_buft_overrides", "fitt": "fit_target", "fitc": "fit_min_ctx"},
}
_NOT_SETTINGS = re.compile(
    r"model_.*|size|params|num_of_par|.*_info|build_.*|backends|n_u?batch|n_prompt|n_gen|n_depth|test(_time)?"
    r"|(avg|stddev|samples)_[nt]s|speedup|t_s_.*|column_\d+"
)
_TEST = re.compile(r"(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: ?@ ?d(\d+))?")
# llama-bench's defaults. Its Markdown leaves out a setting that has its default.
_BATCHES = {"n_batch": 2048, "n_ubatch": 512}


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

    @property
    def times_us(self) -> tuple[float, ...]:
        """The time for one token."""
        return tuple(1e6 / each for each in self.tokens_per_s if each > 0)


def parse(text: str, source: str = "llama-bench's output") -> list[BenchRow]:
    """The tests in Markdown, CSV, JSON, JSONL or SQL output, or in a comparison. Log lines are skipped."""
    rows = [row for sheet in sheets_in(without_colours(text), source) for row in rows_of(sheet)]
    if not rows:
        raise AutotuneError(f"{source}: it holds no timings. Did the run fail?")
    return rows


def sheets_in(text: str, source: str) -> list[Sheet]:
    if re.search(r'"avg_ts"\s*:', text):
        return json_sheets(text, source)
    if re.search(r"INSERT\s+INTO\b.*\bavg_ts\b", text, re.IGNORECASE):
        return sql_sheets(text, source)
    return find_sheets(text, source, recognises)


def recognises(keys: Sequence[str]) -> bool:
    has_rate = any(each in ("avg_ts", "t_s") or each.startswith("t_s_") for each in keys)
    return has_rate and ("model" in keys or "model_type" in keys)


def is_comparison(sheet: Sheet) -> bool:
    return any(key(title).startswith("t_s_") for title in sheet.rows)


def rows_of(sheet: Sheet) -> Iterator[BenchRow]:
    fields = {_FIELDS.get(key(title), key(title)): title for title in sheet.rows}
    if not recognises(list(fields)):
        return
    compared = [title for field, title in fields.items() if field.startswith("t_s_")]
    # `T/S MASTER` was capitalised as a whole.
    columns = {(title if title[0] == "t" else title.lower())[3:].strip(" _"): title for title in compared}
    columns = columns or {"": fields["avg_ts"]}
    # The Markdown form writes `mean ± deviation`.
    means = {
        title: recode(sheet.rows[title], lambda cell: re.split(r"\s*(?:±|\+/?-)", cell)[0])
        for title in columns.values()
    }
    numeric = Sheet(sheet.source, sheet.rows.assign(**means), sheet.delimiter)
    rates = {build: measurements(numeric, title).tolist() for build, title in columns.items()}
    counts = {
        field: measurements(numeric, fields[field]).tolist()
        for field in (*_BATCHES, "n_prompt", "n_gen", "n_depth")
        if field in fields
    }
    for at, (line, *cells) in enumerate(sheet.rows[list(fields.values())].itertuples()):
        row, place = dict(zip(fields, cells, strict=True)), f"{sheet.source}: line {line}"
        model, tensor_type = _model(row["model_type"], place)
        test, n, depth = _test(row, {field: values[at] for field, values in counts.items()}, place)
        for build, values in rates.items():
            samples = _samples(row.get("samples_ts", ""), place)
            if samples or not math.isnan(values[at]):
                yield BenchRow(
                    model=model,
                    type=tensor_type,
                    test=test,
                    n=n,
                    depth=depth,
                    tokens_per_s=samples or (values[at],),
                    build=build
                    or " ".join(filter(None, (row.get("build_commit"), row.get("backends", "").lower()))),
                    device=" ".join((row.get("gpu_info") or row.get("cpu_info", "")).split()),
                    settings={
                        name: _setting(text)
                        for name, text in row.items()
                        if text and not _NOT_SETTINGS.fullmatch(name)
                    },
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


def _samples(text: str, place: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split()))
    except ValueError as error:
        raise AutotuneError(f"{place}: samples_ts must be a list of numbers.") from error


def _setting(text: str) -> str:
    return {"yes": "1", "true": "1", "no": "0", "false": "0"}.get(text.lower(), text)
