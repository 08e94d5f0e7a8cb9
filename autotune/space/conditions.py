"""Which variants apply on one arch and toolchain, and to which problems."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autotune.expr import Expr, Value, compile_expr, fold, fold_versions
from autotune.space.model import Space, VariantSpec
from autotune.table import Tool


class Conditions:
    def __init__(self, space: Space, facts: Mapping[str, Value], toolchain: Mapping[str, Tool]) -> None:
        self._names = space.axis_names
        self._known: dict[str, Value | Expr] = {**facts, **space.features}
        self._versions = {name: tool.version for name, tool in toolchain.items()}
        self._tests: dict[str, Callable[[Sequence[Any]], Any]] = {}
        self._suited: dict[str, bool] = {}

    def suits_arch(self, variant: VariantSpec) -> bool:
        """Return whether the variant could apply to some problem with some toolchain."""
        if (text := variant.requires.text) not in self._suited:
            self._suited[text] = fold(variant.requires, self._known).text != "False"
        return self._suited[text]

    def admits(self, variant: VariantSpec, row: Sequence[Any]) -> bool:
        text = variant.requires.text
        if text not in self._tests:
            self._tests[text] = compile_expr(
                fold_versions(variant.requires, self._known, self._versions), self._names
            )
        return bool(self._tests[text](row))
