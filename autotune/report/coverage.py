"""What was measured and what failed, counted for the page."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from autotune.learn.data.conditions import all_of
from autotune.report.evidence import Evidence
from autotune.results.model import Status
from autotune.table.values import problem_text

_LISTED_VALUES = 24
_LONGEST_DETAIL = 600


@dataclass(frozen=True)
class VariantCounts:
    """On how many problems a variant was timed, failed, was fastest and is chosen."""

    name: str
    timed: int
    failed: int
    fastest: int
    chosen: int
    # Where the table may use it.
    condition: str


@dataclass(frozen=True)
class Failures:
    """The cells of one variant that ended one way, and the first of them."""

    status: str
    variant: str
    cells: int
    problem: str
    detail: str


def variant_counts(evidence: Evidence) -> list[VariantCounts]:
    measurements, listed = evidence.measurements, (evidence.table or evidence.results.run).variants
    conditions = {each.name: str(all_of(each.requires, each.measured, "True")) for each in listed}
    counts = [
        VariantCounts(
            name,
            int(measurements.timed[:, slot].sum()),
            int(measurements.failed[:, slot].sum()),
            int((measurements.log_regret[:, slot] == 0).sum()),
            int((evidence.picks.first == slot).sum()),
            "always" if conditions.get(name) == "True" else conditions.get(name, "not in the table"),
        )
        for slot, name in enumerate(measurements.variants)
    ]
    return sorted(counts, key=lambda each: -each.fastest)


def axis_ranges(evidence: Evidence) -> dict[str, str]:
    ranges = {}
    for name, column in evidence.measurements.problems.items():
        values = np.unique(column).tolist()
        listed = ", ".join(map(str, values[:_LISTED_VALUES]))
        ranges[name] = (
            listed
            if len(values) <= _LISTED_VALUES
            else f"{len(values):,} values, {values[0]} to {values[-1]}"
        )
    return ranges


def failures(evidence: Evidence) -> list[Failures]:
    """Return the failures by status and variant, the commonest first."""
    samples, axes = evidence.results.samples, list(evidence.results.run.axes)
    failed = samples[samples["status"] != Status.OK.value].drop_duplicates([*axes, "variant", "status"])
    found = [
        Failures(
            status,
            variant,
            len(cells),
            problem_text({name: cells[name].iloc[0] for name in axes}),
            cells["detail"].iloc[0][:_LONGEST_DETAIL],
        )
        for (status, variant), cells in failed.groupby(["status", "variant"])
    ]
    return sorted(found, key=lambda each: -each.cells)


def flag_counts(evidence: Evidence) -> dict[str, int]:
    """Return the number of samples that carry each flag."""
    counts: Counter[str] = Counter()
    for flags, samples in evidence.results.samples["flags"].value_counts().items():
        counts.update(dict.fromkeys(flags.split(), int(samples)))
    return dict(sorted(counts.items()))
