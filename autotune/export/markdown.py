"""The evidence for a pull request: what got slower, what got faster, and the rule."""

import logging
from collections.abc import Sequence
from typing import Any

from autotune.errors import AutotuneError
from autotune.export.cards import real_arch
from autotune.export.plugin import Exporter, Option
from autotune.export.provenance import sentences
from autotune.export.request import Request
from autotune.export.text import rule_text
from autotune.markdown import escaped, fenced, markdown_table
from autotune.results.comparison import IN_SAMPLE, Comparison, Headline, stored_headline
from autotune.results.ties import TIE
from autotune.table import Table

log = logging.getLogger(__name__)


def render(request: Request) -> str:
    parts = []
    for table in request.tables:
        parts.append(f"### {escaped(table.space)} on {escaped(table.arch)}")
        try:
            if comparison := _comparison(table, request):
                parts += _summary(table, comparison, request) + _listings(comparison)
        except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
            raise AutotuneError(
                f"The timings in the table for {table.arch} are damaged. Fit it again."
            ) from error
        parts += [fenced(rule_text(table)), _bullets(sentences(table))]
    return "\n\n".join(filter(None, parts)) + "\n"


def _comparison(table: Table, request: Request) -> Comparison | None:

    if table.provenance.get("lent_by"):
        return None
    if "results" not in request.options:
        if not (stored := _stored(table)):
            log.warning(
                "The table for %s holds no timings. Add --results to get before and after.", table.arch
            )
        return stored
    found = [each for each in request.options["results"] if each.run.arch == real_arch(table)]
    for alike in (
        lambda run: run.space == table.space,
        lambda run: run.fingerprint.get("device") == table.provenance.get("device"),
    ):
        found = [each for each in found if alike(each.run)] or found
    if len(found) != 1:
        raise AutotuneError(
            f"--results holds {len(found)} sets of results for {table.arch}, and one is needed."
        )
    # The learner is slow to import, and only this needs it.
    from autotune.learn import evaluate

    comparison = evaluate(table, found[0]).comparison
    if not comparison or not comparison.problems + comparison.repaired:
        raise AutotuneError(f"--results has no problem on {table.arch} with a time both before and after.")
    return comparison


def _summary(table: Table, comparison: Comparison, request: Request) -> list[str]:
    """Return the headline with the counts, and then the caveats."""
    baseline = "the incumbent" if table.incumbent is not None else "the best single variant"
    stored = stored_headline(table.provenance)
    headline = Headline(
        comparison.geomean, baseline, "on the results given" if "results" in request.options else IN_SAMPLE
    )
    # The results that the table was fitted on say no more than it recorded.
    if stored and ("results" not in request.options or comparison == _stored(table)):
        headline = stored
    opening = escaped(headline)
    if headline.gain is not None and not headline.no_difference:
        opening = f"**{headline.gain:.3f}x** {escaped(headline.meaning)}"
    plural = "s" * (comparison.problems != 1)
    counted = (
        f"measurement{plural} of a problem on a model" if comparison.by_model else f"measured problem{plural}"
    )
    return [
        f"{opening} Of {comparison.problems:,} {counted}: {comparison.counts()}.",
        _bullets([headline.held_out_losses, *comparison.caveats()]),
    ]


def _stored(table: Table) -> Comparison | None:
    stored = table.provenance.get("before_and_after")
    return Comparison(**stored) if stored else None


def _listings(comparison: Comparison) -> list[str]:
    parts = []
    if comparison.rows:
        # Where every time is a single sample, the caveats have said so.
        marked = comparison.single_rows if comparison.single < comparison.problems else ()
        verdicts = [
            _verdict(comparison, at) + " \N{DAGGER}" * (at in marked) for at in range(len(comparison.rows))
        ]
        parts.append(_table(comparison, comparison.rows, "After", verdicts))
        parts += ["\N{DAGGER} Rests on one sample."] * bool(marked)
        if len(comparison.rows) < comparison.changed:
            parts.append(
                f"These are {len(comparison.rows)} of the {comparison.changed} problems whose choice "
                "changes: the worst regressions, then an even sample of the rest by speedup."
            )
    if rows := comparison.repaired_rows:
        parts += [
            f"The old choice failed, and is replaced{_share(rows, comparison.repaired)}:",
            _table(comparison, rows, "After"),
        ]
    if not parts:
        parts.append("No choice changes.")
    if rows := comparison.avoided_rows:
        parts += [
            f"Losses avoided by keeping the old choice{_share(rows, comparison.avoided)}:",
            _table(comparison, rows, "Not chosen"),
        ]
    return parts


def _verdict(comparison: Comparison, at: int) -> str:
    *_, before, after = comparison.rows[at]
    # An older table counted by the margin of a tie alone.
    is_tie = (
        at in comparison.tied_rows if comparison.coverage else max(before / after, after / before) <= 1 + TIE
    )
    return " (tie)" if is_tie else " (slower)" if after > before else ""


def _table(
    comparison: Comparison, rows: Sequence[Sequence[Any]], other: str, verdicts: Sequence[str] = ()
) -> str:
    """Return rows of [*axes, old, new, before, after] as a table. `other` is the title of the new choice."""
    unit = comparison.rate or ("µs" if comparison.unit == "us" else "time")
    # Each model's times are scaled to a common level, so only their ratios are the user's own figures.
    sides = () if comparison.by_model else ("Before", other)
    cells = []
    for (*problem, old, new, before, after), verdict in zip(rows, verdicts or [""] * len(rows), strict=True):
        times = [f"{1 / each if comparison.rate else each:.5g}" if each else "" for each in (before, after)]
        speedup = f"{before / after:.2f}{verdict}" if before and after else "failed before"
        cells.append([*problem, old, new or "none", *times[: len(sides)], speedup])
    titles = [*comparison.axes, "Before", other, *(f"{side} ({unit})" for side in sides), "Speedup"]
    return markdown_table(titles, cells, text_columns=len(comparison.axes) + 2)


def _share(rows: Sequence[object], total: int) -> str:
    return f" ({len(rows)} of {total:,} problems)" * (len(rows) < total)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escaped(each)}" for each in lines if each)


def _load(paths: Sequence[str]) -> object:
    from autotune.results.loading import load_results

    return load_results(paths)


_HELP = "take before and after from these results."
_RESULTS = Option("--results", "results", _HELP, "R", repeatable=True, parse=_load, is_file=True)
PLUGINS = (Exporter("markdown", "before and after, for a pull request", ".md", render, (_RESULTS,)),)
