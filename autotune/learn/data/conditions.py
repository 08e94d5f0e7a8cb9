"""Conditions on single axes, which regions and failure zones are written in."""

from collections.abc import Iterable

from autotune.expr import Expr, parse


def among(axis: str, values: Iterable[str]) -> str:
    listed = tuple(map(str, values))
    return f"{axis} == {listed[0]!r}" if len(listed) == 1 else f"{axis} in {listed!r}"


def all_of(*conditions: Expr | str | None) -> Expr | None:
    """The conjunction of the conditions that say anything, or None if all are None."""
    given = [str(each) for each in conditions if each is not None]
    if not given:
        return None
    return parse(" and ".join(f"({each})" for each in given if each != "True") or "True")
