"""Look a problem up in a table. Every export must agree with this module."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

from autotune.arguments import ArgumentError, checked
from autotune.expr import Expr, Version, compile_expr, fold, fold_versions, parse
from autotune.table.bytecode import assemble
from autotune.table.model import Table
from autotune.table.nodes import INCUMBENT, Leaf, Split
from autotune.table.rule import ALWAYS, Rule, folded_incumbent, resolve
from autotune.table.values import problem_row

_Source: TypeAlias = Literal["leaf", "incumbent", "overall"]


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


@checked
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
        self._rule = resolve(table)
        self._slots = {axis.name: slot for slot, axis in enumerate(table.axes)}
        self._available, self._toolchain = available and frozenset(available), toolchain
        self._versions = {name: tool.version for name, tool in self._rule.toolchain.items()} | {
            name: None if text is None else Version.parse(text) for name, text in (toolchain or {}).items()
        }
        self._functions: dict[str, Callable[[Sequence[Any]], Any]] = {}
        self._folded: dict[Expr, Expr] = {}
        self._features: dict[tuple[int, str], Expr] = {}
        self._incumbents = {id(rule): folded_incumbent(rule, self._versions) for rule in self._rule.chain()}
        self._choose = assemble(self._rule, table.axes, available, self._versions)

    def __call__(self, *row: Any, **named: Any) -> str | None:
        """Return the variant for axis values in the table's order, which are not validated, or by name."""
        try:
            if not named:
                return self._choose(*row)
        except TypeError:
            names = ", ".join(f"{axis.name} ({axis.kind})" for axis in self.table.axes)
            raise ArgumentError(f"A lookup takes a value for each of {names}, not {row!r:.200}.") from None
        if len(row) > len(self._slots) or named.keys() & list(self._slots)[: len(row)]:
            raise ArgumentError(f"A lookup takes one value for each of {', '.join(self._slots)}.")
        return self._choose(*problem_row(self.table.axes, dict(zip(self._slots, row, strict=False)) | named))

    def __reduce__(self) -> tuple[Any, ...]:
        # The compiled function cannot be pickled, so it is compiled again.
        return partial(Lookup, available=self._available, toolchain=self._toolchain), (self.table,)

    @checked
    def explain(self, problem: Mapping[str, Any]) -> Choice:
        """Return the choice for a problem given by axis name, with the reasons. Values may be text."""
        return self._explain(self._rule, problem_row(self.table.axes, problem))

    def _explain(self, rule: Rule, row: Sequence[Any]) -> Choice:
        table = rule.table
        outside = [axis for axis in table.axes if not axis.covers(row[self._slots[axis.name]])]
        falls_back = any(axis.kind == "category" or table.outside == "incumbent" for axis in outside)
        leaf, path = (Leaf((INCUMBENT, *table.overall)), []) if falls_back else self._descend(rule, row)

        admitted: dict[str, _Source] = {}
        excluded: dict[str, str] = {}
        for entry in dict.fromkeys((*leaf.ranking, INCUMBENT)):
            source: _Source = "incumbent" if entry is INCUMBENT else "overall" if falls_back else "leaf"
            for name in self._incumbent(rule, row) if entry is INCUMBENT else [entry]:
                if objection := self._objection(rule, name, row, source):
                    excluded.setdefault(name, objection)
                else:
                    admitted.setdefault(name, source)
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

    def _descend(self, rule: Rule, row: Sequence[Any]) -> tuple[Leaf, list[str]]:
        node, path = rule.table.root, []
        while not isinstance(node, Leaf):
            if isinstance(node, Split):
                value = self._function(self._feature(rule, node.feature))(row)
                holds = value <= node.threshold
                path.append(f"{node.feature} = {value} {'<=' if holds else '>'} {node.threshold}")
            else:
                value = row[self._slots[node.axis]]
                holds = value in node.values
                path.append(f"{node.axis} = {value} {'in' if holds else 'not in'} ({', '.join(node.values)})")
            node = node.yes if holds else node.no
        return node, path

    def _incumbent(self, rule: Rule, row: Sequence[Any]) -> Sequence[str]:
        if isinstance(rule.incumbent, Rule):
            choice = self._explain(rule.incumbent, row)
            return [name for name in choice.ranking if name not in choice.excluded]
        expr = self._incumbents[id(rule)]
        return () if expr is None else (self._function(expr)(row),)

    def _objection(self, rule: Rule, name: str, row: Sequence[Any], source: _Source) -> str:
        if self._available is not None and name not in self._available:
            return "not available"
        if not self._function(self._fold_versions(rule.requires.get(name, ALWAYS)))(row):
            written = next((each.requires for each in rule.table.variants if each.name == name), None)
            return f"requires {written or rule.requires[name]}"
        if source != "incumbent" and not self._function(self._fold_versions(rule.measured[name]))(row):
            return f"measured only where {rule.measured[name]}"
        return ""

    def _fold_versions(self, condition: Expr) -> Expr:
        if condition not in self._folded:
            self._folded[condition] = fold_versions(condition, {}, self._versions)
        return self._folded[condition]

    def _feature(self, rule: Rule, name: str) -> Expr:
        if (id(rule), name) not in self._features:
            self._features[id(rule), name] = fold(parse(name), {**rule.table.facts, **rule.table.features})
        return self._features[id(rule), name]

    def _function(self, expr: Expr) -> Callable[[Sequence[Any]], Any]:
        if expr.text not in self._functions:
            self._functions[expr.text] = compile_expr(expr, list(self._slots))
        return self._functions[expr.text]
