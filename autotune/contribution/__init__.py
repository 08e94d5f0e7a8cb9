"""One file in which a card's owner hands its selftests, results and tables to the maintainers."""

from autotune.contribution.accepting import Acceptance, accept
from autotune.contribution.collecting import Contribution, contribute

__all__ = ["Acceptance", "Contribution", "accept", "contribute"]
