"""Catch a misspelt category value, which would otherwise make a condition quietly false."""

import ast
from collections.abc import Mapping

from autotune.errors import AutotuneError, suggest
from autotune.expr import Expr
from autotune.space.catalogue import arch_facts, listed_archs
from autotune.space.model import AxisSpec

_CLOSED_FACTS = ("arch.vendor", "arch.family", "arch.generation", "arch.matrix")


def check_categories(expr: Expr, axes: Mapping[str, AxisSpec], where: str) -> None:
    """Raise if `expr` compares a category with a string that it can never equal."""
    for node in ast.walk(expr.tree):
        if not isinstance(node, ast.Compare):
            continue
        for name, literal in ((node.left, node.comparators[0]), (node.comparators[0], node.left)):
            if isinstance(name, ast.Name) and isinstance(literal, ast.Constant):
                known = _possible_values(name.id, axes)
                for value in literal.value if isinstance(literal.value, tuple) else (literal.value,):
                    if known and value not in known:
                        raise AutotuneError(
                            f"{where}: {name.id} is never {value!r}. {suggest(str(value), known)}"
                        )


def _possible_values(name: str, axes: Mapping[str, AxisSpec]) -> set[str]:
    if name in _CLOSED_FACTS:
        return {str(arch_facts(arch)[name]) for arch in (*listed_archs(), "", "sm_", "gfx", "vulkan-")}
    axis = axes.get(name)
    return set(map(str, axis.values)) if axis and axis.kind == "category" and not axis.open else set()
