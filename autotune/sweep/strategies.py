"""Which problem next."""

import math
import random

from autotune.results.model import Row
from autotune.sweep.campaign import Campaign


def measure_all(campaign: Campaign) -> None:
    """Every cell, in the workload's order, in which neighbours share their weights."""
    campaign.build((problem, campaign.missing(problem)) for problem in campaign.workload)
    for problem in campaign.workload:
        campaign.measure(problem)


def measure_within_budget(campaign: Campaign) -> None:
    """Problems in a random order, so that the workload is covered evenly wherever the budget ends."""
    problems = list(campaign.workload)
    random.Random(0).shuffle(problems)
    # The first problem is measured whatever the budget, so it is the cheapest.
    for problem in [min(problems, key=_size), *problems]:
        if campaign.spent:
            return
        campaign.measure(problem)


def _size(problem: Row) -> float:
    return math.prod(abs(value) or 1 for value in problem if not isinstance(value, str))
