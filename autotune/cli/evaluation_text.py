"""An evaluation, for a person to read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from autotune.table.display import visible

if TYPE_CHECKING:
    from autotune.learn.evaluation.model import Evaluation, Loss


def evaluation_text(evaluation: "Evaluation", title: str) -> str:
    summary = [["regret", str(evaluation.regret)], *gain_lines(evaluation)]
    for count, label in (
        (evaluation.outside, "outside what the table was fitted on"),
        (evaluation.failed, "the choice failed there"),
        (evaluation.substituted, "the choice has no time, so the next in the ranking was scored"),
        (evaluation.unscored, "not scored: nothing in the ranking has a time"),
    ):
        if count:
            summary.append([counted(count, "problem"), label])
    parts = [visible(f"{title}: {counted(evaluation.problems, 'problem')}") + "\n" + columns(summary)]
    parts.append("\n".join(map(visible, comparison_lines(evaluation))))
    for axis, bands in evaluation.by_axis.items():
        if len(bands) > 1:
            rows = [
                [
                    b.label,
                    str(b.problems),
                    f"{b.regret.geomean:.4f}",
                    f"{b.regret.p99:.3f}",
                    f"{b.regret.worst:.3f}",
                ]
                for b in bands
            ]
            parts.append(
                f"Regret by {axis}:\n" + columns([[axis, "problems", "mean", "p99", "worst"], *rows])
            )
    # Where every time is a single sample, the lines above have said so.
    marks = not evaluation.comparison or evaluation.comparison.single < evaluation.comparison.problems
    if evaluation.worst:
        parts.append("Worst problems:\n" + _losses(evaluation.worst, "fastest", marks))
    if evaluation.regressions:
        slower = counted(len(evaluation.regressions), "problem")
        parts.append(
            f"Slower than the incumbent on {slower}:\n" + _losses(evaluation.regressions, "incumbent", marks)
        )
    elif evaluation.incumbent_regret is not None:
        parts.append("No problem is slower than the incumbent by more than noise.")
    return "\n\n".join(parts)


def comparison_lines(evaluation: "Evaluation") -> list[str]:
    """Return sentences on what changes from the incumbent, the models that disagree, and what was timed."""
    if (comparison := evaluation.comparison) is None:
        return []
    if evaluation.incumbent_regret is None and not comparison.repaired:
        return comparison.caveats(changes=False)
    return [f"Against the incumbent, on the measured problems: {comparison.counts()}.", *comparison.caveats()]


def gain_lines(evaluation: "Evaluation") -> list[list[str]]:
    rows = []
    if evaluation.incumbent_regret is not None:
        rows.append(["the incumbent's regret", str(evaluation.incumbent_regret)])
        rows.append(["gain over the incumbent", f"{evaluation.gain_over_incumbent:.3f}x"])
    if evaluation.best_single is not None:
        gain = f"{evaluation.gain_over_best_single:.3f}x ({evaluation.single_text})"
        rows.append(["gain over the best single variant", gain])
    if (share := evaluation.efficiency) is not None:
        rows.append(["bandwidth efficiency", str(share)])
    return rows


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows indented, with their cells lined up."""
    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _losses(losses: Sequence["Loss"], against: str, marks: bool) -> str:
    rows = [
        [
            each.ratio_text if marks else f"{each.ratio:.3f}x",
            *map(str, each.problem.values()),
            each.chosen,
            each.against,
        ]
        for each in losses
    ]
    return columns([["time", *losses[0].problem, "chosen", against], *rows])
