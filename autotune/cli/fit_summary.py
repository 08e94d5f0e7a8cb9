"""Printing a fit."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from autotune.cli.evaluation_text import columns, comparison_lines, counted, gain_lines
from autotune.export.text import rule_text
from autotune.table.display import visible
from autotune.table.values import listed

if TYPE_CHECKING:
    from autotune.learn import Fit

_LONGEST_CONDITION = 160
_MOST_SIDES = 5
# The most variants that one kind of note names. `--json` has them all.
_MOST_NOTES = 12
_TO_BUILD = "Variants to build"


def print_fit(fit: "Fit") -> None:
    """Print the rule, its regret and gains, the size curve, and what became of each variant."""
    table, evaluation = fit.table, fit.evaluation
    leaves = counted(len(table.leaves()), "leaf", "leaves")
    print(
        visible(f"{table.space} on {table.arch}: {leaves} from {counted(fit.in_sample.problems, 'problem')}")
    )
    print(f"\n{rule_text(table)}\n")
    if not table.is_timed:
        print(*map(visible, table.provenance.get("notes", ())), sep="\n")
        return
    print(f"Headline: {visible(fit.headline)}\n")

    families = counted(fit.families, "shape group", "shape groups")
    by = f" by {', '.join(fit.group_by)}" if fit.group_by else ""
    if fit.held_out:
        print(f"Held out, over {counted(evaluation.problems, 'problem')} of {families}{by}:")
    else:
        print(f"In-sample ({families}{by}, none held out):")
    rows = [["regret", str(evaluation.regret)], *gain_lines(evaluation)]
    if fit.held_out:
        rows.append(["in-sample regret", str(fit.in_sample.regret)])
    if fit.in_sample.incumbent_regret is not None:
        slower = fit.in_sample.regressions
        worst = f", at worst {slower[0].ratio_text} (`autotune eval` lists them)" if slower else ""
        rows.append(["measured problems made slower", f"{len(slower) or 'none'}{worst}"])
    print(columns(rows))
    caveats = [fit.headline.held_out_losses, *comparison_lines(fit.in_sample)]
    print("", *map(visible, filter(None, caveats)), sep="\n")

    if len(fit.size_curve) > 1:
        print(f"\nSize against {'held-out' if fit.held_out else 'in-sample'} regret:")
        print(
            columns(
                [
                    ["leaves", *map(str, fit.size_curve)],
                    ["regret", *(f"{r:.4f}" for r in fit.size_curve.values())],
                ]
            )
        )
    if fit.free_tree_gain is not None:
        basis = "held-out shapes" if fit.held_out else "the fitted problems"
        print(
            f"\nOn {basis}, a free tree (--form tree) runs at {fit.free_tree_gain:.3f}x this table's speed."
        )
    if fit.size_reason:
        print(fit.size_reason)
    if fit.confirmation:
        print(f"\n{fit.confirmation}")
        for side in fit.confirmation.contradicted[:_MOST_SIDES]:
            print(f"  {visible(str(side))}")
    if notes := _notes(fit):
        print("", *map(visible, notes), sep="\n")


def fit_json(fit: "Fit") -> dict[str, Any]:
    evaluation = fit.evaluation
    return {
        "space": fit.table.space,
        "arch": fit.table.arch,
        "leaves": len(fit.table.leaves()),
        "problems": fit.in_sample.problems,
        "families": fit.families,
        "group_by": fit.group_by,
        "regret": {**asdict(evaluation.regret), "held_out": fit.held_out},
        "in_sample_regret": asdict(fit.in_sample.regret),
        "incumbent_regret": evaluation.incumbent_regret and asdict(evaluation.incumbent_regret),
        "gain_over_incumbent": evaluation.gain_over_incumbent,
        "headline": asdict(fit.headline),
        "tied": fit.tied,
        "comparison": fit.in_sample.comparison and asdict(fit.in_sample.comparison),
        "free_tree_gain": fit.free_tree_gain,
        "size_reason": fit.size_reason,
        "efficiency": evaluation.efficiency and asdict(evaluation.efficiency),
        "best_single": evaluation.best_single,
        "gain_over_best_single": evaluation.gain_over_best_single,
        "single_is_estimated": evaluation.single_is_estimated,
        "size_curve": [{"leaves": leaves, "regret": regret} for leaves, regret in fit.size_curve.items()],
        "variants": fit.table.overall,
        "never_win": fit.never_win,
        "untimed": fit.untimed,
        "left_out": fit.left_out,
        "regions": {name: str(region) for name, region in fit.regions.items()},
        "clear_of_failures": {name: str(clear) for name, clear in fit.clear_of_failures.items()},
        "confirmation": fit.confirmation
        and {
            "thresholds": fit.confirmation.thresholds,
            "uncrossed": fit.confirmation.uncrossed,
            "sides": [asdict(side) | {"holds": side.holds} for side in fit.confirmation.sides],
        },
    }


def _notes(fit: "Fit") -> list[str]:
    notes = [
        f"{title}: {listed(names, len(names) if title == _TO_BUILD else _MOST_NOTES)}"
        for title, names in (
            ("Variants that never win", [name for name in fit.never_win if name not in fit.tied]),
            ("Variants with no time", fit.untimed),
            (_TO_BUILD, fit.table.overall if fit.left_out else ()),
            ("Left out by --max-variants", fit.left_out),
        )
        if names
    ]
    notes += [
        f"{name} was measured only where {region}, and is kept to that. Override it with --requires."
        for name, region in list(fit.regions.items())[:_MOST_NOTES]
    ]
    for name, clear in list(fit.clear_of_failures.items())[:_MOST_NOTES]:
        shown = clear.text[:_LONGEST_CONDITION] + "..." * (len(clear.text) > _LONGEST_CONDITION)
        notes.append(
            f"{name} failed, and is " + ("never used." if shown == "False" else f"used only where {shown}.")
        )
    for variants, what in (
        (fit.regions, "were measured only in a region"),
        (fit.clear_of_failures, "failed"),
    ):
        if len(variants) > _MOST_NOTES:
            notes.append(f"{len(variants) - _MOST_NOTES:,} more variants {what}. --json lists them.")
    if fit.searched:
        notes.append(
            "Most cells have no time, and were predicted from the variants' parameters. Regret is against "
            "the fastest variant that was timed on each problem, so the true regret may be higher."
        )
    if (count := fit.evaluation.substituted) and not fit.patchy:
        notes.append(
            f"On {count:,} of the {fit.evaluation.problems:,} scored problems the table's choice has no "
            "time, so the first timed variant of its ranking was scored."
        )
    if fit.patchy:
        notes.append(
            "Most cells have no time, so each is taken for a variant that does not apply there. The caller "
            "must skip those in a ranking. If they do apply, say where with --requires. Each leaf above "
            "shows only the start of its ranking. `autotune report` lists the variants that each leaf chose."
        )
    return notes
