"""Telling which format a file is in, and reading it into results."""

import json
import logging
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from autotune.errors import AutotuneError
from autotune.files import SQLITE_MAGIC, starts_with
from autotune.results.frames import imported
from autotune.results.importers import backend_ops, llama_bench, rocprof, wide
from autotune.results.importers.records import sqlite_sheets, without_colours
from autotune.results.model import Results, Status
from autotune.results.reported import BACKEND_OPS, LLAMA_BENCH, REPORTER, STORED_AXES
from autotune.results.sheets import Sheet, find_sheets, read_plain_or_gzip
from autotune.results.tidy import MEASURE, MEASURES, is_tidy, read_tidy

log = logging.getLogger(__name__)

_FILE_TYPES = (
    "Timings are of whole models under llama-bench. `type` is the main tensor type of a model's file type "
    "(q4_K for Q4_K_M, iq2_xs for IQ2_S), and such a file holds other types too. `n` is the microbatch size."
)


@dataclass(frozen=True)
class Source:
    """A file to import, and what the user said of it."""

    path: Path
    label: str | None = None
    ignore: Collection[str] = ()
    variants: Collection[str] = ()
    measure: str | None = None
    # Reading adds the file's column titles, against which `ignore` is checked.
    columns: set[str] = field(default_factory=set)

    @property
    def variant(self) -> str:
        """What to call the variant of a file that has one and does not name it."""
        return self.label or Path(self.path.name.removesuffix(".gz")).stem


def read(source: Source) -> list[Results]:
    """The file's results. Their arch is empty where the file does not state it."""
    name = str(source.path)
    if starts_with(source.path, SQLITE_MAGIC):
        sheets = sqlite_sheets(source.path)
        if cases := [row for sheet in sheets for row in backend_ops.rows_of(sheet)]:
            return _from_cases(source, cases, "") + (
                _from_tests(source, sheets, "") if any("avg_ts" in s.rows for s in sheets) else []
            )
        return _from_tests(source, sheets, "")

    text = without_colours(read_plain_or_gzip(source.path))
    if sheets := find_sheets(text, name, is_tidy):
        return _from_tidy(source, sheets)
    if sheets := llama_bench.sheets_in(text, name):
        return _from_tests(source, sheets, _logged_arch(text))
    if cases := backend_ops.compared_rows(text, name):
        _refuse_label(source)
        return _by_op(cases, "", rates=True)
    if backend_ops.looks_like(text):
        return _from_cases(source, backend_ops.parse(text, name), _logged_arch(text))
    if find_sheets(text, name, rocprof.recognises):
        raise AutotuneError(
            f"{name}: a rocprofv3 trace does not say which problem each launch was of, so it cannot be "
            "imported. A space with a command variant can take its times from such traces."
        )
    if not source.variants and (
        sheets := find_sheets(text, name, lambda keys: bool(set(keys) & set(MEASURES)))
    ):
        return _from_tidy(source, sheets)
    if "CREATE TABLE" not in text and (sheets := wide.sheets_in(text, name, source.variants)):
        _refuse_label(source)
        source.columns.update(title for sheet in sheets for title in sheet.rows)
        return [
            each
            for sheet in sheets
            for each in wide.read_wide(sheet, source.ignore, source.variants, source.measure)
        ]
    raise AutotuneError(
        f"{name}: it holds no timings in a form that `import` knows: llama-bench, compare-llama-bench.py, "
        "test-backend-ops perf, or CSV (tidy, or with a column a variant)."
    )


def _refuse_label(source: Source) -> None:
    if source.label:
        raise AutotuneError(f"{source.path}: it names several variants itself. Leave out `{source.label}=`.")


def _from_tidy(source: Source, sheets: Sequence[Sheet]) -> list[Results]:
    source.columns.update(title for sheet in sheets for title in sheet.rows)
    found = [each for sheet in sheets for each in read_tidy(sheet, source.ignore, source.variant)]
    if len({variant.name for each in found for variant in each.run.variants}) > 1:
        _refuse_label(source)
    elif source.label:
        variants = (replace(found[0].run.variants[0], name=source.label),)
        return [
            Results(replace(e.run, variants=variants), e.samples.assign(variant=source.label)) for e in found
        ]
    return found


def _from_tests(source: Source, sheets: Sequence[Sheet], arch: str) -> list[Results]:
    tests = [row for sheet in sheets for row in llama_bench.rows_of(sheet)]
    rows = [row for row in tests if row.n is not None]
    if len(rows) < len(tests):
        log.warning(
            "%s: tests that mix prompt and generation have no one batch size, and are left out.", source.path
        )
    if not rows:
        raise AutotuneError(f"{source.path}: it holds no timings. Did the run fail?")
    builds = {row.build for row in rows}
    if any(map(llama_bench.is_comparison, sheets)):
        _refuse_label(source)
        names = {build: build or source.variant for build in builds}
    else:
        names = _variant_names(source, builds)
    samples = pd.DataFrame(
        [
            (
                row.type,
                row.n,
                row.depth,
                row.model,
                row.test,
                row.device,
                _json(row.settings),
                names[row.build],
                1 / rate if rate else math.inf,
            )
            for row in rows
            for rate in row.tokens_per_s
        ],
        columns=[*STORED_AXES[LLAMA_BENCH], "variant", "time"],
    )
    return [
        imported(
            samples,
            STORED_AXES[LLAMA_BENCH],
            space=LLAMA_BENCH,
            arch=arch,
            unit="relative",
            fingerprint={REPORTER: LLAMA_BENCH, MEASURE: "t/s"},
            notes=(_FILE_TYPES,),
        )
    ]


def _from_cases(source: Source, rows: Sequence[backend_ops.OpRow], arch: str) -> list[Results]:
    # CUDA0 and CUDA1 are two cards of one backend.
    kinds = {row.backend: row.backend.rstrip("0123456789") for row in rows if row.time_us is not None}
    if not kinds:
        raise backend_ops.no_timings(str(source.path))
    names = _variant_names(source, set(kinds.values()))
    return _by_op([replace(r, backend=names[kinds[r.backend]]) for r in rows if r.backend in kinds], arch)


def _by_op(rows: Sequence[backend_ops.OpRow], arch: str, *, rates: bool = False) -> list[Results]:
    """A space for each operation. A row's backend is its variant."""
    samples = pd.DataFrame(
        [
            (
                row.op.lower(),
                row.device,
                _json({"type" if name == "type_a" else name: value for name, value in row.params.items()}),
                row.backend,
                math.nan if row.time_us is None else row.time_us,
                (Status.UNSUPPORTED if row.time_us is None else Status.OK).value,
            )
            for row in rows
        ],
        columns=["op", *STORED_AXES[BACKEND_OPS], "variant", "time", "status"],
    )
    fingerprint = {REPORTER: BACKEND_OPS, **({MEASURE: "throughput"} if rates else {})}
    axes, unit = STORED_AXES[BACKEND_OPS], "relative" if rates else "us"
    return [
        imported(part, axes, space=str(op), arch=arch, unit=unit, fingerprint=fingerprint)
        for op, part in samples.groupby("op")
    ]


def _variant_names(source: Source, builds: Collection[str]) -> dict[str, str]:
    """A file of one build is one variant. Several builds are named by the words in which they differ."""
    if len(builds) == 1:
        return dict.fromkeys(builds, source.variant)
    shared = set.intersection(*(set(build.split()) for build in builds))
    names = {build: "-".join(each for each in build.split() if each not in shared) for build in builds}
    return {
        build: "-".join(filter(None, (source.label, name))) or source.variant for build, name in names.items()
    }


def _logged_arch(text: str) -> str:
    """The arch that ggml logged on starting, if it logged one and no other."""
    devices = re.findall(
        r"^\s*Device \d+: .*?, (?:(gfx[0-9a-f]+)\b|compute capability (\d+)\.(\d))", text, re.MULTILINE
    )
    archs = {amd or f"sm_{major}{minor}" for amd, major, minor in devices}
    return archs.pop() if len(archs) == 1 else ""


def _json(settings: Mapping[str, str]) -> str:
    return json.dumps(settings, sort_keys=True)
