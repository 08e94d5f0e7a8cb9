"""The figures that scoring a table gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from autotune.learn.evaluation.efficiency import Efficiency
from autotune.results.comparison import HELD_OUT, IN_SAMPLE, Comparison, Headline
from autotune.table import AxisValue
from autotune.table.display import facts_html
from autotune.table.values import listed

# On so few problems the noise of one sample is assumed, and a gain of this size may be real.
_FEW_PROBLEMS, _NOTABLE_GAIN = 16, 1.05


@dataclass(frozen=True)
class Regret:
    """Time of the chosen variant over time of the fastest. The mean and p99 follow the problems' weights."""

    geomean: float
    p99: float
    worst: float

    def __str__(self) -> str:
        return f"{self.geomean:.4f} mean, {self.p99:.3f} p99, {self.worst:.3f} worst"


@dataclass(frozen=True)
class Loss:
    """A problem on which the chosen variant takes `ratio` times as long as the variant `against`."""

    problem: Mapping[str, AxisValue]
    chosen: str
    against: str
    ratio: float
    # Whether either time is that of a single sample.
    one_sample: bool = field(default=False, compare=False)

    @property
    def ratio_text(self) -> str:
        return f"{self.ratio:.3f}x" + " (one sample)" * self.one_sample


@dataclass(frozen=True)
class Band:
    """The problems with one value, or one range of values, of an axis."""

    label: str
    problems: int
    regret: Regret


@dataclass(frozen=True)
class Evaluation:
    """How a table does on some results. A gain is a geometric mean of time ratios; above 1 is better."""

    arch: str
    # The problems that were scored.
    problems: int
    regret: Regret
    incumbent_regret: Regret | None
    gain_over_incumbent: float | None
    # The fastest of the most widely timed variants. The gain is on the problems where it was timed.
    best_single: str | None
    gain_over_best_single: float | None
    by_axis: Mapping[str, tuple[Band, ...]]
    # The largest regrets.
    worst: tuple[Loss, ...]
    # Every problem that is slower than the incumbent by more than noise, worst first. Models count apart.
    regressions: tuple[Loss, ...]
    # Scored problems that lie outside what the table was fitted on.
    outside: int
    # Problems whose choice has no time, so that the first timed variant of the ranking was scored.
    substituted: int
    # Problems whose choice failed there.
    failed: int
    # Problems with a time for which the ranking holds no timed variant.
    unscored: int
    # Only where the space declares its `traffic`.
    efficiency: Efficiency | None = None
    # What the table changes. It is None for held-out scores, which are of several tables.
    comparison: Comparison | None = None
    # Whether the gain over the best single variant is a prediction, since a search timed too few cells.
    single_is_estimated: bool = False

    @property
    def single_text(self) -> str:
        """The best single variant's name, and a warning if the gain over it was not measured."""
        return f"{self.best_single}{'; an estimate, as most cells have no time' * self.single_is_estimated}"

    def _repr_html_(self, basis: str = "Scored") -> str:
        incumbent, slower = self.incumbent_regret, self.regressions
        facts = {"regret": str(self.regret)}
        if incumbent is not None:
            facts |= {
                "the incumbent's regret": str(incumbent),
                "gain over the incumbent": f"{self.gain_over_incumbent:.3f}x",
                "problems made slower": f"{len(slower):,}, at worst {slower[0].ratio:.3f}x"
                if slower
                else "none",
            }
        if self.best_single is not None:
            facts[f"gain over always {self.single_text}"] = f"{self.gain_over_best_single:.3f}x"
        if self.efficiency is not None:
            facts["bandwidth efficiency"] = str(self.efficiency)
        gaps = {
            "problems outside the table's range": self.outside,
            "problems whose choice failed": self.failed,
            "problems whose choice has no time": self.substituted + self.unscored,
        }
        facts |= {label: f"{count:,}" for label, count in gaps.items() if count}
        if self.comparison:
            facts["caveats"] = " ".join(self.comparison.caveats(changes=incumbent is not None))
        return facts_html(f"{basis} on {self.problems:,} problems of {self.arch}", facts)


def headline_of(
    evaluation: Evaluation, held_out: bool, tied: Sequence[str] = (), variants: int = 0
) -> Headline:
    """Return the gain over the incumbent, or else over the best single variant, as a fit's headline.

    `tied` are the variants that do not differ beyond noise, of the `variants` that have a time.
    """
    gain, against, verdict, losses = evaluation.gain_over_incumbent, "the incumbent", "", ""
    if gain is None:
        gain, against = (
            evaluation.gain_over_best_single,
            f"the best single variant ({evaluation.single_text})",
        )
    if tied:
        which = "the variants" if len(tied) >= variants else f"the fastest variants ({listed(tied)})"
        verdict = f"There is no difference beyond noise: {which} do not differ, as far as these samples show."
        if evaluation.problems < _FEW_PROBLEMS and evaluation.regret.worst > _NOTABLE_GAIN:
            verdict += (
                f" They are too few to confirm or rule out a gain of up to {evaluation.regret.worst:.2f}x, "
                "so repeat the timings."
            )
    if held_out and (slower := evaluation.regressions):
        losses = (
            f"Held out of the fit, {len(slower):,} of {evaluation.problems:,} problems got slower, "
            f"at worst to {1 / slower[0].ratio:.2f}x the speed{' (one sample)' * slower[0].one_sample}."
        )
    basis = HELD_OUT if held_out else IN_SAMPLE
    return Headline(gain and round(gain, 6), against, basis, verdict, losses)
