"""The nodes of a decision tree."""

from dataclasses import dataclass
from typing import Final, TypeAlias

# In a ranking, this stands for whatever the incumbent chooses.
INCUMBENT: Final = None


@dataclass(frozen=True)
class Leaf:
    """Variants, best first. The incumbent follows the last one unless `INCUMBENT` places it earlier."""

    ranking: tuple[str | None, ...]


@dataclass(frozen=True)
class Split:
    """`yes` if the numeric axis or derived feature is at most `threshold`. A condition counts as 0 or 1."""

    feature: str
    threshold: int | float
    yes: "Node"
    no: "Node"


@dataclass(frozen=True)
class SubsetSplit:
    """`yes` if the category is one of `values`."""

    axis: str
    values: tuple[str, ...]
    yes: "Node"
    no: "Node"


Node: TypeAlias = Leaf | Split | SubsetSplit
