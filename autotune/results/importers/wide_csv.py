"""CSV with a row for each problem and a column for each variant."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from autotune.errors import AutotuneError, suggest
from autotune.results.importers import Importer, Source
from autotune.results.model import Results
from autotune.results.text.numerals import BLANKS, is_number, measurements, sizes
from autotune.results.text.sheets import HeaderTest, Sheet, has_header, key
from autotune.results.text.tidy import MEASURES, MICROSECONDS, as_time, by_arch, problem_columns, row_details

_RATE = r"throughput|t/s|t_s|tok(?:ens?)?/s|tps|[gt]flops?(?:/s)?|[gt]b/s|[gt]bps"
_UNIT = rf"(?P<rate>{_RATE})|(?:time[\s_]*[(\[]?)?(?P<unit>[nmuµμ]s|s(?=[)\]]|$))|time"
_TITLES = [
    re.compile(rf"(?P<name>.+?)[\s_(\[]+(?:{_UNIT})[)\]]?", re.IGNORECASE),
    re.compile(rf"(?:{_UNIT})[)\]]?[\s_:]+(?P<name>.+)", re.IGNORECASE),
]
# Columns that people work out from the others.
_DERIVED = ("speedup", "speed_up", "ratio", "best", "winner")


def _has_units(keys: Sequence[str]) -> bool:
    return sum(any(title.fullmatch(each) for title in _TITLES) for each in keys) > 1


def _is_words(keys: Sequence[str]) -> bool:
    return sum(each != "x" for each in keys) > 2 and not any(re.fullmatch(r"x[\d_]+", each) for each in keys)


def _header_test(source: Source) -> HeaderTest | None:
    """Return the strictest test that some line of the file passes."""
    named = set(map(key, source.options.get("variants", ())))
    tests: list[HeaderTest] = [lambda keys: not named.isdisjoint(keys), _has_units, _is_words]
    return next((test for test in tests if has_header(source.text, test)), None)


def _detect(source: Source) -> float:
    return 0.1 * ("CREATE TABLE" not in source.text and _header_test(source) is not None)


def _read(source: Source) -> list[Results]:
    source.refuse_label()
    sheets = source.sheets(_header_test(source) or _is_words)
    return [each for sheet in sheets for each in _read_sheet(sheet, source.options)]


def _read_sheet(sheet: Sheet, options: Mapping[str, Any]) -> list[Results]:
    ignore, variants, measure = options.get("ignore", ()), options.get("variants", ()), options.get("measure")
    if measure is not None and measure not in MEASURES:
        raise AutotuneError(f"--measure: there is no measure {measure!r}. {suggest(measure, MEASURES)}")
    left_out = {*map(key, ignore), *_DERIVED}
    titles = [title for title in sheet.rows if key(title) not in left_out]
    details = {key(title): title for title in titles if key(title) in ("arch", "weight")}
    titles = [title for title in titles if title not in details.values()]
    columns = _variant_columns(sheet, titles, variants)
    measures = {title: _read_title(title)[1] or measure for title in columns}
    if None in measures.values():
        raise AutotuneError(
            f"{sheet.source}: the columns {', '.join(columns)} look like variants, but nothing says whether "
            f"lower or higher is better. Pass --measure with one of {', '.join(MEASURES)}."
        )
    if len({each in MICROSECONDS or each for each in measures.values()}) > 1:
        raise AutotuneError(
            f"{sheet.source}: the columns {', '.join(columns)} mix times and rates. Keep one kind, with "
            "--ignore or --variants."
        )
    axes = [title for title in titles if title not in columns]
    problems = problem_columns(sheet, axes, (), lower=True)
    names, parts = list(problems), []
    problems = problems.assign(**row_details(sheet, details))
    recased = not any(title[0].islower() for title in sheet.rows)
    for title, kind in measures.items():
        name = _read_title(title.lower() if recased and not variants else title)[0]
        values = measurements(sheet, title)
        parts.append(problems.assign(variant=name, time=as_time(values, str(kind)))[values.notna()])
    samples = pd.concat(parts)
    if samples.empty:
        raise AutotuneError(f"{sheet.source}: it has a header and no timings.")
    return by_arch(samples, names, str(measures[columns[0]]))


def _read_title(title: str) -> tuple[str, str | None]:
    """Return the variant and the measure that a title names."""
    match = next(filter(None, (each.fullmatch(title) for each in _TITLES)), None)
    if not match:
        return title, None
    unit = match["unit"] and f"time_{key(match['unit'])}"
    return match["name"].strip("()[] "), "throughput" if match["rate"] else unit or "time"


def _variant_columns(sheet: Sheet, titles: Sequence[str], variants: Collection[str]) -> list[str]:
    if variants:
        by_key = {key(each): title for title in titles for each in (_read_title(title)[0], title)}
        for name in variants:
            if key(name) not in by_key:
                raise AutotuneError(
                    f"{sheet.source}: --variants: there is no column {name!r}. {suggest(name, titles)}"
                )
        return list(dict.fromkeys(by_key[key(name)] for name in variants))
    if len(with_units := [title for title in titles if _read_title(title)[1]]) > 1:
        return with_units
    numeric = [
        t for t in titles if all(is_number(v) or v.lower() in BLANKS for v in sheet.rows[t].cat.categories)
    ]
    if not any(is_number(each) for title in numeric for each in sheet.rows[title].cat.categories):
        raise AutotuneError(f"{sheet.source}: it holds no timings in a form that `import` knows.")
    # Sizes are whole and never missing. Only columns at the end are taken for variants without being told.
    uneven = [t for t in numeric if (values := sizes(sheet, t)) is None or values.dtype.kind == "f"]
    if len(uneven) < 2 or uneven != titles[-len(uneven) :] or len(uneven) == len(titles):
        raise AutotuneError(
            f"{sheet.source}: it has no column `variant`, and it is unclear which of {', '.join(numeric)} "
            "are variants. Name them with --variants A,B and what they hold with --measure."
        )
    return uneven


_OPTIONS = {"variants": "The variants' columns.", "measure": "What they hold, if their titles do not say."}
PLUGINS = (Importer("wide-csv", "A table with a column for each variant.", _detect, _read, _OPTIONS),)
