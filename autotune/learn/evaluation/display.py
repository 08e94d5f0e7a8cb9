"""An evaluation as HTML, for notebooks."""

from autotune.learn.evaluation.scoring import Evaluation, Regret
from autotune.table.display import facts_html


def evaluation_html(evaluation: Evaluation, basis: str = "Scored") -> str:
    incumbent, slower = evaluation.incumbent_regret, evaluation.regressions
    facts = {"regret": _regret(evaluation.regret)}
    if incumbent is not None:
        facts |= {
            "the incumbent's regret": _regret(incumbent),
            "gain over the incumbent": f"{evaluation.gain_over_incumbent:.3f}x",
            "problems made slower": f"{len(slower):,}, at worst {slower[0].ratio:.3f}x" if slower else "none",
        }
    if evaluation.best_single is not None:
        facts[f"gain over always {evaluation.best_single}"] = f"{evaluation.gain_over_best_single:.3f}x"
    if evaluation.efficiency is not None:
        facts["bandwidth efficiency"] = str(evaluation.efficiency)
    gaps = {
        "problems outside the table's range": evaluation.outside,
        "problems whose choice failed": evaluation.failed,
        "problems whose choice has no time": evaluation.substituted + evaluation.unscored,
    }
    facts |= {label: f"{count:,}" for label, count in gaps.items() if count}
    return facts_html(f"{basis} on {evaluation.problems:,} problems of {evaluation.arch}", facts)


def _regret(regret: Regret) -> str:
    return f"{regret.geomean:.4f} mean, {regret.p99:.3f} p99, {regret.worst:.3f} worst"
