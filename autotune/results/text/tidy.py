"""Tidy CSV: a row for each measurement."""

import csv
import logging
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import pandas as pd

from autotune.errors import AutotuneError
from autotune.results.frames import COLUMNS, imported
from autotune.results.model import Results, Status
from autotune.results.text.numerals import is_number, measurements, sizes
from autotune.results.text.sheets import Sheet, as_name, key, recode

log = logging.getLogger(__name__)

MICROSECONDS = {"time_us": 1.0, "time_ms": 1e3, "time_ns": 1e-3, "time_s": 1e6}
MEASURES = (*MICROSECONDS, "time", "throughput")
# The fingerprint's key for what was measured, where times are the reciprocals of a rate.
MEASURE = "measure"
# It names no file, so that a renamed copy gives the same table.
_ORIGIN = "The timings were read from CSV, which does not record how they were taken."
_RESERVED = ("variant", "arch", "weight", "status", *MEASURES)
_STATUSES = {each.value: each.value for each in Status} | dict.fromkeys(
    ("", "pass", "passed", "success"), Status.OK.value
)
# Text that a spreadsheet would run as a formula, with any apostrophes that already escape it.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def has_measure(keys: Sequence[str]) -> bool:
    return any(each in keys for each in MEASURES)


def is_tidy(keys: Sequence[str]) -> bool:
    return "variant" in keys and has_measure(keys)


def read_tidy(sheet: Sheet, ignore: Collection[str] = (), label: str | None = None) -> list[Results]:
    """Return the sheet's results for each arch. `label` is the variant of a sheet that has no such column."""
    titles = {key(title): title for title in sheet.rows if key(title) in _RESERVED}
    present = [each for each in MEASURES if each in titles]
    measure, *others = [each for each in present if each not in map(key, ignore)] or present
    if others:
        raise AutotuneError(
            f"{sheet.source}: both {titles[measure]} and {titles[others[0]]} hold measurements. "
            f"Leave one out: --ignore {titles[others[0]]}."
        )
    # A header such as `Type,N,Variant` was capitalised as a whole, while `M,N,variant` is meant as written.
    recased = not titles.get("variant", titles[measure]).islower()
    samples = problem_columns(sheet, [t for t in sheet.rows if t not in titles.values()], ignore, recased)
    axes = list(samples)
    samples["variant"] = _labels(sheet, titles["variant"]) if "variant" in titles else label
    samples["time"] = as_time(measurements(sheet, titles[measure]), measure)
    kept = {name: title for name, title in titles.items() if name not in map(key, ignore)}
    return by_arch(samples.assign(**row_details(sheet, kept)), axes, measure)


def as_time(values: pd.Series, measure: str) -> pd.Series:
    """Return measurements as microseconds, or as relative times if they have no unit."""
    return 1 / values if measure == "throughput" else values * MICROSECONDS.get(measure, 1.0)


def problem_columns(
    sheet: Sheet, titles: Sequence[str], ignore: Collection[str], lower: bool
) -> pd.DataFrame:
    """Return the axes that these columns hold, under names that expressions can read."""
    if sheet.rows.empty:
        raise AutotuneError(f"{sheet.source}: it has a header and no timings.")
    columns: dict[str, pd.Series] = {}
    for title in titles:
        name = as_name(title.lower() if lower else title)
        if {key(title), key(name)} & set(map(key, ignore)):
            continue
        while name in columns or name in COLUMNS or key(name) in _RESERVED:
            name += "_"
        _refuse_blanks(sheet, title)
        numbers = sizes(sheet, title)
        columns[name] = _labels(sheet, title) if numbers is None else numbers
        if numbers is None:
            _warn_of_stray_text(sheet, title)
    return pd.DataFrame(columns, index=sheet.rows.index)


def row_details(sheet: Sheet, titles: Mapping[str, str]) -> dict[str, pd.Series]:
    """Return the optional columns `arch`, `weight` and `status`, given their titles."""
    details = {}
    if "arch" in titles:
        _refuse_blanks(sheet, titles["arch"])
        details["arch"] = recode(sheet.rows[titles["arch"]], arch_name)
    if title := titles.get("weight"):
        weights = details["weight"] = measurements(sheet, title).fillna(1.0)
        if not (good := weights.between(0, float("inf"), inclusive="left")).all():
            text = sheet.rows[title][good.idxmin()]
            raise AutotuneError(f"{sheet.place(title, text)}: a weight must be 0 or more, not {text}.")
    if title := titles.get("status"):
        column = sheet.rows[title]
        known = {each: _STATUSES.get(each and key(each)) for each in column.cat.categories}
        details["status"] = recode(column, lambda each: known[each] or Status.FAILED.value)
        details["detail"] = recode(column, lambda each: "" if known[each] else each)
        if unknown := [each for each, status in known.items() if status is None]:
            log.warning("%s: status %r counts as failed. Success is 'ok'.", sheet.source, unknown[0])
    return details


def by_arch(samples: pd.DataFrame, axes: Sequence[str], measure: str) -> list[Results]:
    """Return one `Results` for each value of the column `arch`. Without that column the arch is empty."""
    parts = samples.groupby("arch", observed=True) if "arch" in samples else [("", samples)]
    unit = "us" if measure in MICROSECONDS else "relative"
    fingerprint = {MEASURE: measure} if measure == "throughput" else {}
    return [
        imported(part, axes, arch=str(arch), unit=unit, fingerprint=fingerprint, notes=(_ORIGIN,))
        for arch, part in parts
    ]


def arch_name(text: str) -> str:
    """Return an arch as tables are keyed: `GFX942:xnack-` gives `gfx942`."""
    known = re.fullmatch(r"(gfx[0-9a-f]+|sm_\d+[a-z]?)(:.*)?", text.strip().lower())
    return known[1] if known else text.strip()


def to_csv(results: Sequence[Results]) -> str:
    """Return results that share their axes and unit, as one tidy CSV."""
    run = results[0].run
    frame = pd.concat([each.samples.assign(arch=each.run.arch) for each in results])
    frame = frame[["arch", *run.axes, "variant", "time", "weight", "status"]]
    for name in ("arch", "variant", *(name for name, kind in run.axes.items() if kind == "category")):
        frame[name] = recode(frame[name].astype("category"), _escape_formula).array
    measure = "time_us" if run.unit == "us" else "time"
    if all(MEASURE in each.run.fingerprint for each in results):
        # Fifteen digits give back the rate as it was written.
        measure, frame["time"] = "throughput", [float(f"{each:.15g}") for each in 1 / frame["time"]]
    write = partial(frame.rename(columns={"time": measure}).to_csv, index=False, lineterminator="\n")
    text: str = write()
    # A carriage return in a name is not quoted unasked, and would start a row.
    return write(quoting=csv.QUOTE_NONNUMERIC) if "\r" in text else text


def _escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def _labels(sheet: Sheet, title: str) -> pd.Series:
    """Return a column of names. Spellings that differ in case or a final full stop become the commonest."""
    _refuse_blanks(sheet, title)
    counts = sheet.rows[title].value_counts()
    commonest: dict[str, str] = {}
    spelling = {}
    for text, _ in sorted(counts.items(), key=lambda item: (-item[1], len(item[0]), item[0].swapcase())):
        typed = unicodedata.normalize("NFKC", text).removesuffix(".")
        # Single letters are often codes, in which case matters.
        spelling[text] = commonest.setdefault(typed.lower() if len(typed) > 1 else typed, text)
        if spelling[text] != text:
            log.warning("%s: reading %r as %r.", sheet.place(title, text), text, spelling[text])
    plain = {
        text: each.removeprefix("'") if _FORMULA.match(each) else each for text, each in spelling.items()
    }
    return recode(sheet.rows[title], plain.__getitem__)


def _refuse_blanks(sheet: Sheet, title: str) -> None:
    if "" in sheet.rows[title].cat.categories:
        ignorable = "" if key(title) == "variant" else f", or pass --ignore {key(title)} if it is no axis"
        raise AutotuneError(
            f"{sheet.place(title, '')}: it is empty. Fill it in or delete the row{ignorable}."
        )


def _warn_of_stray_text(sheet: Sheet, title: str) -> None:
    values = sheet.rows[title].cat.categories
    text = [each for each in values if not is_number(each)]
    if 0 < len(text) <= len(values) / 2:
        place = sheet.place(title, text[0])
        log.warning("%s: %r is not a number, so the column is read as a category.", place, text[0])
