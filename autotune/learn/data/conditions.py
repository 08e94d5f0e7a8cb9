"""Building the conditions that describe measured regions and failure zones."""

from collections.abc import Iterable

from autotune.expr import Expr, parse


def among(axis: str, values: Iterable[str]) -> str:
    listed = tuple(map(str, values))
    return f"{axis} == {listed[0]!r}" if len(listed) == 1 else f"{axis} in {listed!r}"


def all_of(*conditions: Expr | str | None) -> Expr | None:
    """Return the conjunction of the conditions, or None if all of them are None."""
    given = [str(each) for each in conditions if each is not None]
    if not given:
        return None
    return parse(" and ".join(f"({each})" for each in given if each != "True") or "True")
