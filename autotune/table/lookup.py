"""Looking a problem up in a table. Every export must agree with this module."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from autotune.expr import TOOLCHAIN, Expr, Value, Version, compile_expr, fold, parse, settle
from autotune.table.model import INCUMBENT, Leaf, Node, Split, Table
from autotune.table.values import problem_row

_Test = Callable[[Sequence[Any]], Any]


@dataclass(frozen=True)
class Choice:
    """The answer for one problem, and how it was reached."""

    variant: str | None
    # The whole ranking, admissible variants first.
    ranking: tuple[str, ...]
    # Why each inadmissible variant of the ranking was passed over.
    excluded: Mapping[str, str]
    # The tests that held on the way to the leaf.
    path: tuple[str, ...]
    # The axes on which the problem lies outside what was measured.
    unmeasured: tuple[str, ...]
    # "overall" is the ranking that an unmeasured problem gets when the incumbent gives nothing.
    source: Literal["leaf", "incumbent", "overall", "none"]


class Lookup:
    """A table bound to the caller's variants and toolchain.

    `available` defaults to every variant. `toolchain` overrides the versions the table was measured with;
    None is a version that could not be read.
    """

    def __init__(
        self,
        table: Table,
        *,
        available: Collection[str] | None = None,
        toolchain: Mapping[str, str | None] | None = None,
    ) -> None:
        self.table = table
        self._names = [axis.name for axis in table.axes]
        self._available = available
        self._known: dict[str, Value | Expr] = {**table.facts, **table.features}
        self._versions = {name: tool.version for name, tool in table.toolchain.items()} | {
            name: None if text is None else Version.parse(text) for name, text in (toolchain or {}).items()
        }
        self._cache: dict[str, _Test] = {}
        self._readers = {
            name: self._compiled(fold(parse(name), self._known))
            for name in {node.feature for node in table.nodes() if isinstance(node, Split)}
        }
        self._requires = {each.name: self._condition(each.requires) for each in table.variants}
        self._measured = {each.name: self._condition(each.measured) for each in table.variants}
        self._earlier: Lookup | None = None
        self._rule: _Test | None = None
        if isinstance(table.incumbent, Table):
            self._earlier = Lookup(table.incumbent, available=available, toolchain=toolchain)
            self._earlier_slots = [self._names.index(axis.name) for axis in table.incumbent.axes]
        elif table.incumbent is not None:
            self._rule = self._incumbent_rule(table.incumbent)
        self._categories = [
            (slot, frozenset(axis.values)) for slot, axis in enumerate(table.axes) if axis.values is not None
        ]
        self._ranges = [
            (slot, -math.inf if axis.low is None else axis.low, math.inf if axis.high is None else axis.high)
            for slot, axis in enumerate(table.axes)
            if table.outside == "incumbent" and axis.kind != "category"
        ]
        self._fallback = self._flatten(Leaf((INCUMBENT, *table.overall)))
        self._root = self._flatten(table.root)

    def __call__(self, *row: Any) -> str | None:
        """The variant for a problem given as values in the order of the table's axes. Nothing is checked."""
        node = self._root
        for slot, values in self._categories:
            if row[slot] not in values:
                node = self._fallback
        for slot, low, high in self._ranges:
            if not low <= row[slot] <= high:
                node = self._fallback
        read, limit, yes, no = node
        while read is not None:
            read, limit, yes, no = yes if read(row) <= limit else no
        for name, admits in yes:
            if name is INCUMBENT:
                for name in self._incumbent(row):
                    if not self._objection(name, row, from_incumbent=True):
                        return name
            elif admits is None or admits(row):
                return name
        return None

    def explain(self, problem: Mapping[str, Any]) -> Choice:
        """The choice for a problem given by axis name, with the reasons. Values may be text."""
        row = problem_row(self.table.axes, problem)
        outside = [axis for axis, value in zip(self.table.axes, row, strict=True) if not axis.covers(value)]
        falls_back = any(axis.kind == "category" or self.table.outside == "incumbent" for axis in outside)
        leaf, path = (Leaf((INCUMBENT, *self.table.overall)), []) if falls_back else self._descend(row)

        admitted: dict[str, Literal["leaf", "incumbent", "overall"]] = {}
        excluded: dict[str, str] = {}
        for entry in (*leaf.ranking, INCUMBENT):
            for name in self._incumbent(row) if entry is INCUMBENT else [entry]:
                if objection := self._objection(name, row, from_incumbent=entry is INCUMBENT):
                    excluded.setdefault(name, objection)
                elif entry is INCUMBENT:
                    admitted.setdefault(name, "incumbent")
                else:
                    admitted.setdefault(name, "overall" if falls_back else "leaf")
        excluded = {name: why for name, why in excluded.items() if name not in admitted}
        first = next(iter(admitted), None)
        return Choice(
            variant=first,
            ranking=(*admitted, *excluded),
            excluded=excluded,
            path=tuple(path),
            unmeasured=tuple(axis.name for axis in outside),
            source="none" if first is None else admitted[first],
        )

    def _condition(self, expr: Expr | None) -> Expr:
        return parse("True") if expr is None else settle(expr, self._known, self._versions)

    def _incumbent_rule(self, expr: Expr) -> _Test | None:
        versions = {TOOLCHAIN + name: each for name, each in self._versions.items() if each is not None}
        rule = fold(expr, {**self._known, **versions})
        # A rule that depends on an unknown version gives no answer.
        return compile_expr(rule, self._names) if rule.names <= set(self._names) else None

    def _incumbent(self, row: Sequence[Any]) -> Sequence[str]:
        if self._earlier is not None:
            problem = {self._names[slot]: row[slot] for slot in self._earlier_slots}
            choice = self._earlier.explain(problem)
            return [name for name in choice.ranking if name not in choice.excluded]
        return () if self._rule is None else (self._rule(row),)

    def _objection(self, name: str, row: Sequence[Any], *, from_incumbent: bool) -> str:
        if self._available is not None and name not in self._available:
            return "not available"
        if name not in self._requires:
            return ""
        if not self._compiled(self._requires[name])(row):
            return f"requires {next(each.requires for each in self.table.variants if each.name == name)}"
        if not from_incumbent and not self._compiled(self._measured[name])(row):
            return f"measured only where {self._measured[name]}"
        return ""

    def _compiled(self, expr: Expr) -> _Test:
        if expr.text not in self._cache:
            self._cache[expr.text] = compile_expr(expr, self._names)
        return self._cache[expr.text]

    def _flatten(self, node: Node) -> tuple[Any, Any, Any, Any]:
        """A split as (reader, limit, yes, no), and a leaf as (None, None, candidates, None)."""
        if isinstance(node, Leaf):
            candidates: list[tuple[str | None, _Test | None]] = []
            for name in dict.fromkeys((*node.ranking, INCUMBENT)):
                if name is INCUMBENT:
                    candidates.append((name, None))
                elif self._available is None or name in self._available:
                    candidates.append((name, self._admission(name)))
            return None, None, tuple(candidates), None
        yes, no = self._flatten(node.yes), self._flatten(node.no)
        if isinstance(node, Split):
            return self._readers[node.feature], node.threshold, yes, no
        slot, values = self._names.index(node.axis), frozenset(node.values)
        return (lambda row: row[slot] not in values), 0, yes, no

    def _admission(self, name: str) -> _Test | None:
        tests = [self._compiled(c) for c in (self._requires[name], self._measured[name]) if c.text != "True"]
        if len(tests) == 2:
            return lambda row: tests[0](row) and tests[1](row)
        return tests[0] if tests else None

    def _descend(self, row: Sequence[Any]) -> tuple[Leaf, list[str]]:
        node, path = self.table.root, []
        while not isinstance(node, Leaf):
            if isinstance(node, Split):
                value = self._readers[node.feature](row)
                holds = value <= node.threshold
                path.append(f"{node.feature} = {value} {'<=' if holds else '>'} {node.threshold}")
            else:
                value = row[self._names.index(node.axis)]
                holds = value in node.values
                path.append(f"{node.axis} = {value} {'in' if holds else 'not in'} ({', '.join(node.values)})")
            node = node.yes if holds else node.no
        return node, path
