"""What timing both sides of a fitted table's thresholds showed."""

from collections.abc import Mapping
from dataclasses import dataclass

from autotune.table import AxisValue
from autotune.table.values import problem_text

# A side holds unless its regret is this much above the one that the fit knew of.
TOLERANCE = 0.05


@dataclass(frozen=True)
class Side:
    """A problem beside a threshold, timed after the fit."""

    # The comparison that holds on this side, such as "n > 8".
    test: str
    problem: Mapping[str, AxisValue]
    choice: str
    fastest: str
    # The choice's time over the fastest's: now, and in the results that were fitted, if they have it.
    regret: float
    fitted_regret: float | None

    @property
    def holds(self) -> bool:
        return self.regret <= (self.fitted_regret or 1) * (1 + TOLERANCE)

    def __str__(self) -> str:
        problem = problem_text(self.problem)
        known = "not measured before" if self.fitted_regret is None else f"{self.fitted_regret:.2f}x before"
        return (
            f"{self.test}, at {problem}: {self.choice} takes {self.regret:.2f}x the time of {self.fastest} "
            f"({known})"
        )


@dataclass(frozen=True)
class Confirmation:
    thresholds: int
    # Those of them with no problem of the workload on one side. They rest on the model of time alone.
    uncrossed: int
    # Two for each of the others, less those that there was no time or no quiet card for.
    sides: tuple[Side, ...]

    @property
    def contradicted(self) -> list[Side]:
        return sorted((each for each in self.sides if not each.holds), key=lambda each: -each.regret)

    def __str__(self) -> str:
        if not self.thresholds:
            return "The table has no threshold to confirm."
        total, timed, wrong = 2 * self.thresholds, len(self.sides), len(self.contradicted)
        counts = {
            "confirmed": timed - wrong,
            "contradicted": wrong,
            "not timed": total - timed - 2 * self.uncrossed,
            "at thresholds that the workload does not cross": 2 * self.uncrossed,
        }
        found = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        return f"Of the {total} sides of the table's thresholds, after the fit: {found}."
