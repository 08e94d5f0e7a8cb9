"""Recognising columns that were computed from the timings, by their titles or by their values."""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from autotune.results.text.sheets import key

# A title with one of these words is always of a computed column.
_CERTAIN = re.compile(
    r"speed_?ups?|slowdown|winner|fastest|faster|slower|improvement|regression|regret|vs|versus"
    r"|st(an)?d(ard)?_?(dev(iation)?|err(or)?)|stdev|variance|spread|iqr|rsd"
)
# These are also words of variants and axes, as in `max_pool_us` and `gqa_ratio`.
_POSSIBLE = re.compile(
    r"std|sd|sem|mad|cv|ci\d*|var|dev|err(or)?|sigma|noise|diff(erence)?|delta|change|gain|saved|ratio|rel(ative)?"
    r"|pct|perc(ent(age)?)?|best|worst|min(imum)?|max(imum)?|lo(w)?|hi(gh)?|[pq]\d{1,2}|total"
    r"|gap|savings?|margin|jitter|pm|range"
)
_NEUTRAL = {"time", "latency", "perf", "abs", "of", "to", "over", "x", "kernel", "variant", "backend"}
_AVERAGES = {"mean", "median", "avg", "average", "p50"}
# A formula must predict this many digits in all, so that it does not fit by chance.
_LEAST_DIGITS = 3.5
_MOST_ROWS, _MOST_COLUMNS = 200, 40


def words(title: str) -> list[str]:
    return [each for each in key(re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", title)).split("_") if each]


def is_certain(title: str) -> bool:
    return bool(re.search(rf"(^|_)({_CERTAIN.pattern})(_|$)", key(title)) or re.search("[±Δ]", title))


def is_possible(title: str) -> bool:
    return "%" in title or any(map(_POSSIBLE.fullmatch, words(title)))


def is_statistic_of(name: str, others: Collection[str]) -> bool:
    """Tell whether a name is that of a statistic of the other columns: `a_min`, `diff` or `old/new`."""
    known = {word for each in others for word in words(each)} | _NEUTRAL | _AVERAGES
    rest = [each for each in words(name) if not _POSSIBLE.fullmatch(each)]
    operands = re.split(r"\s*/\s*|\s+[-\u2212]\s+", name.lower())
    is_formula = len(operands) == 2 and set(map(key, operands)) <= set(map(key, others))
    is_average = key(name) in (*_AVERAGES, "geomean") and all(without_average(e) == e for e in others)
    return (
        is_formula
        or (is_average and len(others) > 1 and _AVERAGES.isdisjoint(map(key, others)))
        or (is_possible(name) and set(rest) <= known)
    )


def without_average(name: str) -> str:
    """Return `a` for `a_mean` and `a (median)`."""
    return re.sub(rf"(?i)[\s_(]+({'|'.join(_AVERAGES)})\)?$|^({'|'.join(_AVERAGES)})[\s_]+", "", name)


def rounding(cells: Collection[str]) -> float:
    """Return half a unit of the last decimal that a column shows, which bounds its rounding error."""
    decimals = (re.match(r"[^\d]*[\d,]*[.,](\d+)(?!\d*e)", each) for each in cells)
    return 0.5 * 10.0 ** -max((len(each[1]) for each in decimals if each), default=0)


def formula(values: np.ndarray, error: float, timings: Mapping[str, tuple[np.ndarray, float]]) -> str | None:
    """Return how `values` follows from the timings, in words, or None if no usual formula gives it.

    `error` bounds the rounding error of the values, and each timing comes with such a bound.
    """
    values = values[:_MOST_ROWS]
    sources = {name: (each[:_MOST_ROWS], bound) for name, (each, bound) in timings.items()}
    if len(sources) > _MOST_COLUMNS:
        return None
    with np.errstate(all="ignore"):
        for name, expected, slack, scale in _formulas(sources):
            rows = np.isfinite(values) & np.isfinite(expected)
            tolerance = (error + slack + 1e-9 * np.abs(expected))[rows]
            for form in (expected[rows], np.abs(expected[rows])):
                if rows.sum() > 1 and (np.abs(values[rows] - form) <= tolerance).all():
                    digits = np.log10(np.maximum(np.abs(scale[rows]) / tolerance, 1)).sum()
                    if digits >= _LEAST_DIGITS:
                        return name
    return None


def _formulas(
    timings: Mapping[str, tuple[np.ndarray, float]],
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each formula's name, values and rounding error, and how far an unrelated column would miss."""
    for (one, (a, a_error)), (other, (b, b_error)) in itertools.permutations(timings.items(), 2):
        for name, expected, slack in _of_pair(a, a_error, b, b_error):
            yield (
                f"the {name} of {one} and {other}",
                expected,
                slack,
                np.maximum(np.abs(expected), a / 4 * (name == "difference")),
            )
    if len(timings) > 1:
        table = np.array([each for each, _ in timings.values()])
        error = max(bound for _, bound in timings.values())
        least, most = np.fmin.reduce(table), np.fmax.reduce(table)
        zero = np.zeros(len(least))
        yield "the least of the timings", least, zero, least
        yield "the greatest of the timings", most, zero, most
        yield "the mean of the timings", table.mean(axis=0), zero + error, most - least
        yield "the sum of the timings", table.sum(axis=0), zero + error * len(table), most
        extremes = [(least, most), (most, least)]
        for at, each in enumerate(table if len(table) > 2 else ()):
            rest = np.delete(table, at, axis=0)
            extremes += [
                (each, np.fmin.reduce(rest)),
                (each, np.fmax.reduce(rest)),
                (each, least),
                (each, most),
            ]
        for a, b in extremes:
            for name, expected, slack in _of_pair(a, error, b, error):
                yield f"a {name} with the best timing", expected, slack, expected


def _of_pair(
    a: np.ndarray, a_error: float, b: np.ndarray, b_error: float
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    ratio = a / b
    slack = ratio * (a_error / a + b_error / b)
    yield "difference", a - b, np.full(len(a), a_error + b_error)
    for scale, name in ((1, "ratio"), (100, "percentage")):
        for expected in (ratio, ratio - 1, 1 - ratio):
            yield name, scale * expected, scale * slack
