"""The evidence for a pull request: what got slower, what got faster, and the rule."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.errors import AutotuneError
from autotune.export.cards import real_arch
from autotune.export.plugin import Exporter, Option
from autotune.export.provenance import sentences
from autotune.export.request import Request
from autotune.export.text import rule_text
from autotune.results.ties import TIE
from autotune.table import Table
from autotune.table.display import visible

log = logging.getLogger(__name__)


def render(request: Request) -> str:
    parts = []
    for table in request.tables:
        parts.append(f"### {_text(table.space)} on {_text(table.arch)}")
        if comparison := _comparison(table, request):
            try:
                parts += _evidence(table, comparison)
            except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
                raise AutotuneError(
                    f"The timings in the table for {table.arch} are damaged. Fit it again."
                ) from error
        rule = rule_text(table)
        fence = "`" * max([3, *(len(each) + 1 for each in re.findall("`+", rule))])
        parts += [f"{fence}text\n{rule}\n{fence}", "\n".join(f"- {_text(each)}" for each in sentences(table))]
    return "\n\n".join(parts) + "\n"


def _comparison(table: Table, request: Request) -> Mapping[str, Any] | None:
    from autotune.results.comparison import before_and_after

    if table.provenance.get("lent_by"):
        return None
    if "results" not in request.options:
        if not (stored := table.provenance.get("before_and_after")):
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
    if not (comparison := before_and_after(table, found[0])):
        raise AutotuneError(f"--results has no problem on {table.arch} with a time both before and after.")
    return comparison


def _evidence(table: Table, comparison: Mapping[str, Any]) -> list[str]:
    total, slower, faster = (comparison[key] for key in ("problems", "slower", "faster"))
    baseline = "the incumbent" if table.incumbent is not None else "the best single variant"
    summary = (
        f"**{comparison['geomean']:.3f}x** the speed of {baseline} in geometric mean over {total} measured "
        f"problems: {slower} slower, {faster} faster and {total - slower - faster} within {TIE:.0%}."
    )
    rate, rows = comparison["rate"], []
    unit = _text(rate) or ("µs" if comparison["unit"] == "us" else "time")
    for *problem, old, new, before, after in comparison["rows"]:
        speedup = before / after
        verdict = " (slower)" if speedup < 1 / (1 + TIE) else " (tie)" if speedup <= 1 + TIE else ""
        times = [f"{1 / each if rate else each:.5g}" for each in (before, after)]
        rows.append([*map(_text, (*problem, old, new)), *times, f"{speedup:.2f}{verdict}"])
    if not rows:
        return [summary, "No choice changes."]
    titles = [
        *map(_text, comparison["axes"]),
        "Before",
        "After",
        f"Before ({unit})",
        f"After ({unit})",
        "Speedup",
    ]
    parts = [summary, "\n".join(map(_row, (titles, ["---"] * len(titles), *rows)))]
    if len(rows) < comparison["changed"]:
        parts.append(
            f"These are {len(rows)} of the {comparison['changed']} problems whose choice changes: the worst "
            "regressions, then an even sample of the rest by speedup."
        )
    return parts


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _text(value: object) -> str:
    """Return the value escaped for Markdown. An underscore inside a word needs no escape."""
    text = re.sub(r"[\\`*\[\]|~#$@!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", visible(value))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _load(paths: Sequence[str]) -> object:
    from autotune.results.loading import load_results

    return load_results(paths)


_HELP = "take before and after from these results."
_RESULTS = Option("--results", "results", _HELP, "R", repeatable=True, parse=_load, is_file=True)
PLUGINS = (Exporter("markdown", "before and after, for a pull request", ".md", render, (_RESULTS,)),)
