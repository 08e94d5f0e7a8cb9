"""Telling the configurations of a parameterised kernel from a handful of unrelated variants."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Params: TypeAlias = Mapping[str, Any]

# With fewer variants to a problem, it is cheap enough to learn each variant's times by themselves.
_FEWEST_CONFIGURATIONS = 32


def are_configurations(params: Sequence[Params], per_problem: float) -> bool:
    """Return whether to model variants by their parameters. `per_problem` may run on the average problem."""
    distinct = len({repr(each) for each in params})
    return min(per_problem, distinct) >= _FEWEST_CONFIGURATIONS and 2 * distinct > len(params)
