"""A table's choices against the incumbent's, as the console, the report and the Markdown summarise them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autotune.table.values import problem_text

# The most models that a summary names.
_MOST_NAMED = 5
HELD_OUT, IN_SAMPLE = "on shapes held out of the fit", "on the problems that were fitted (in-sample)"


@dataclass(frozen=True)
class Headline:
    """The one figure that a summary leads with. It is plain JSON, which a table stores."""

    # The speed-up in geometric mean, what it is over, and on which problems.
    gain: float | None = None
    against: str = ""
    basis: str = ""
    # A sentence that takes the figure's place where the variants do not differ.
    no_difference: str = ""
    # A sentence on the held-out problems that got slower.
    held_out_losses: str = ""

    def __str__(self) -> str:
        if self.no_difference or self.gain is None:
            return self.no_difference or "There is no time to compare the table with."
        return f"{self.gain:.3f}x {self.meaning}"

    @property
    def meaning(self) -> str:
        return f"the speed of {self.against}, in geometric mean {self.basis}."


@dataclass(frozen=True)
class Comparison:
    """Plain JSON, which a table stores. The fields with defaults are missing from older tables.

    "Before" is the incumbent, or without one the table's best single ranking. Where the results name models,
    each model of a problem counts as one problem, and "model" is the last of `axes`.
    """

    unit: str
    # The unit of the rates that the times were read as, or empty.
    rate: str
    axes: Sequence[str]
    # Those with a time both before and after, and of them those that differ beyond noise or in choice.
    problems: int
    slower: int
    faster: int
    changed: int
    # The speed-up on them, and some of the changed ones, slowest first, as [*axes, old, new, before, after].
    geomean: float | None
    rows: Sequence[Sequence[Any]]
    by_model: bool = False
    # Which of `rows` are within noise.
    tied_rows: Sequence[int] = ()
    # The lowest speed-up of any changed problem, and whether it rests on a single sample.
    lowest: float | None = None
    lowest_is_single: bool = False
    # How many problems have a single sample on either side, and which of `rows` do.
    single: int = 0
    single_rows: Sequence[int] = ()
    # Problems on which the old choice failed. Their rows have no time before.
    repaired: int = 0
    repaired_rows: Sequence[Sequence[Any]] = ()
    # Problems that have some time, but not on both sides.
    uncompared: int = 0
    # Unchanged problems on which a rival would have been slower, worst first, with the rival as "new".
    avoided: int = 0
    avoided_rows: Sequence[Sequence[Any]] = ()
    # Sentences on how much was timed, and on each model that the fastest variant overall does not serve.
    coverage: str = ""
    disagreements: Sequence[str] = ()

    def counts(self) -> str:
        """Return how many problems got slower, got faster, changed to a tie, or kept their choice."""
        tied, unchanged = self.changed - self.slower - self.faster, self.problems - self.changed
        return f"{self.slower:,} slower, {self.faster:,} faster, {tied:,} tied and {unchanged:,} unchanged"

    def caveats(self, *, changes: bool = True) -> list[str]:
        """Return sentences on all that a mean would hide. Without `changes`, only on the measurements."""
        found = self._changes() if changes else []
        found += self.disagreements[:_MOST_NAMED]
        if len(self.disagreements) > _MOST_NAMED:
            found.append(f"{len(self.disagreements) - _MOST_NAMED} more models disagree by less.")
        return [*found, self.coverage] if self.coverage else found

    def _changes(self) -> list[str]:
        found = []
        if self.lowest is not None and round(self.lowest, 2) < 1:
            remark = ", which is within noise" * (not self.slower) + " (one sample)" * self.lowest_is_single
            found.append(f"The worst change runs at {self.lowest:.2f}x{remark}.")
        if self.repaired:
            found.append(f"The old choice failed on {_problems(self.repaired)}, where the table replaces it.")
        if self.uncompared:
            found.append(f"Not compared, for want of a time on one side: {_problems(self.uncompared)}.")
        if self.avoided_rows:
            *problem, old, rival, before, after = self.avoided_rows[0]
            where = problem_text(dict(zip(self.axes, problem, strict=True)))
            found.append(
                f"Keeping the old choice avoids a loss on {_problems(self.avoided)}: at worst, "
                f"{rival} runs at {before / after:.2f}x the speed of {old}{f' at {where}' if where else ''}."
            )
        return found


def _problems(count: int) -> str:
    return f"{count:,} problem{'s' * (count != 1)}"


def stored_headline(provenance: Mapping[str, Any]) -> Headline | None:
    """Return the headline that a fit recorded, if it is sound. Provenance is free-form."""
    stored, regret = provenance.get("headline"), provenance.get("regret")
    # An older table has only the figure.
    if stored is None and isinstance(regret, Mapping) and regret.get("held_out"):
        stored = {
            "gain": provenance.get("gain_over_incumbent") or 0,
            "against": "the incumbent",
            "basis": HELD_OUT,
        }
    try:
        headline = Headline(**stored)  # type: ignore[arg-type]
        return headline if headline.gain is None or 0 < headline.gain < 1e300 else None
    except TypeError:
        return None
