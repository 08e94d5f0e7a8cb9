"""Looking a problem up in a table. Every export must agree with this module."""

import ast
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from autotune.expr import TOOLCHAIN, Expr, Version, compile_expr, fold, parse, settle
from autotune.table.model import INCUMBENT, Leaf, Node, Split, Table
from autotune.table.rule import ALWAYS, Rule, both, resolve
from autotune.table.values import problem_row

# A lookup walks one graph of (slot, test, yes, no), which ends in a name or in None. With a slot, the test is
# an upper limit or a set for that value of the row. With the slot None, it is a function of the row.
# With neither, `yes` is an earlier table's graph, and `no` follows if that gives nothing.
_Step: TypeAlias = tuple[int | None, Any, Any, Any] | str | None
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
        self._available = available
        self._versions = {name: tool.version for name, tool in self._rule.toolchain.items()} | {
            name: None if text is None else Version.parse(text) for name, text in (toolchain or {}).items()
        }
        self._functions: dict[str, Callable[[Sequence[Any]], Any]] = {}
        self._settled: dict[Expr, Expr] = {}
        self._features: dict[tuple[int, str], Expr] = {}
        self._incumbents = {id(rule): self._incumbent_expr(rule) for rule in self._rule.chain()}
        self._graphs: dict[int, _Step] = {}
        for rule in reversed(list(self._rule.chain())):
            self._start = self._graphs[id(rule)] = self._graph(rule)

    def __call__(self, *row: Any) -> str | None:
        """The variant for a problem given as values in the order of the table's axes. Nothing is checked."""
        return _walk(self._start, row)

    def explain(self, problem: Mapping[str, Any]) -> Choice:
        """The choice for a problem given by axis name, with the reasons. Values may be text."""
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
        if not self._function(self._settle(rule.requires.get(name, ALWAYS)))(row):
            written = next((each.requires for each in rule.table.variants if each.name == name), None)
            return f"requires {written or rule.requires[name]}"
        if source != "incumbent" and not self._function(self._settle(rule.measured[name]))(row):
            return f"measured only where {rule.measured[name]}"
        return ""

    def _incumbent_expr(self, rule: Rule) -> Expr | None:
        if not isinstance(rule.incumbent, Expr):
            return None
        versions = {TOOLCHAIN + name: each for name, each in self._versions.items() if each is not None}
        readable = rule.incumbent.names <= versions.keys() | self._slots.keys()
        return fold(rule.incumbent, versions) if readable else None

    def _settle(self, condition: Expr) -> Expr:
        if condition not in self._settled:
            self._settled[condition] = settle(condition, {}, self._versions)
        return self._settled[condition]

    def _feature(self, rule: Rule, name: str) -> Expr:
        if (id(rule), name) not in self._features:
            self._features[id(rule), name] = fold(parse(name), {**rule.table.facts, **rule.table.features})
        return self._features[id(rule), name]

    def _function(self, expr: Expr) -> Callable[[Sequence[Any]], Any]:
        if expr.text not in self._functions:
            self._functions[expr.text] = compile_expr(expr, list(self._slots))
        return self._functions[expr.text]

    def _graph(self, rule: Rule) -> _Step:
        # Rankings share their tails, which keeps the graph small and its making quick.
        tails: dict[tuple[str | None, ...], _Step] = {(): None}

        def ranked(ranking: tuple[str | None, ...]) -> _Step:
            done = next(start for start in range(len(ranking) + 1) if ranking[start:] in tails)
            for start in reversed(range(done)):
                tails[ranking[start:]] = self._entry(rule, ranking[start], tails[ranking[start + 1 :]])
            return tails[ranking]

        def tree(node: Node) -> _Step:
            if isinstance(node, Leaf):
                return ranked(tuple(dict.fromkeys((*node.ranking, INCUMBENT))))
            yes, no = tree(node.yes), tree(node.no)
            if not isinstance(node, Split):
                return self._slots[node.axis], frozenset(node.values), yes, no
            feature = self._feature(rule, node.feature).tree
            return self._test(ast.Compare(feature, [ast.LtE()], [ast.Constant(node.threshold)]), yes, no)

        step, fallback = tree(rule.table.root), ranked((INCUMBENT, *rule.table.overall))
        for axis in rule.table.axes:
            slot = self._slots[axis.name]
            if axis.values is not None:
                step = slot, frozenset(axis.values), step, fallback
            elif rule.table.outside == "incumbent" and axis.kind != "category":
                if axis.high is not None:
                    step = slot, axis.high, step, fallback
                if axis.low is not None:
                    below = (
                        math.ceil(axis.low) - 1 if axis.kind == "int" else math.nextafter(axis.low, -math.inf)
                    )
                    step = slot, below, fallback, step
        return step

    def _entry(self, rule: Rule, name: str | None, otherwise: _Step) -> _Step:
        if name is not INCUMBENT:
            return self._offer(name, both(rule.requires[name], rule.measured[name]), otherwise)
        if isinstance(rule.incumbent, Rule):
            return None, None, self._graphs[id(rule.incumbent)], otherwise
        expr = self._incumbents[id(rule)]
        return otherwise if expr is None else self._branches(rule, expr.tree, otherwise)

    def _branches(self, rule: Rule, node: ast.expr, otherwise: _Step) -> _Step:
        if isinstance(node, ast.IfExp):
            yes, no = (self._branches(rule, each, otherwise) for each in (node.body, node.orelse))
            return self._test(node.test, yes, no)
        assert isinstance(node, ast.Constant) and isinstance(node.value, str)
        return self._offer(node.value, rule.requires[node.value], otherwise)

    def _offer(self, name: str, condition: Expr, otherwise: _Step) -> _Step:
        if self._available is not None and name not in self._available:
            return otherwise
        return self._test(self._settle(condition).tree, name, otherwise)

    def _test(self, node: ast.expr, yes: _Step, no: _Step) -> _Step:
        """A condition as steps, so that a plain comparison costs no call."""
        match node:
            case ast.Constant():
                return yes if node.value else no
            case ast.UnaryOp(op=ast.Not()):
                return self._test(node.operand, no, yes)
            case ast.BoolOp():
                is_and = isinstance(node.op, ast.And)
                for part in reversed(node.values):
                    yes, no = (self._test(part, yes, no), no) if is_and else (yes, self._test(part, yes, no))
                return yes if is_and else no
            case ast.Compare(left=ast.Name(id=name), ops=[op], comparators=[ast.Constant() as constant]):
                if step := self._compare(self._slots[name], op, constant.value, yes, no):
                    return step
        return None, self._function(Expr.of(node)), yes, no

    def _compare(self, slot: int, op: ast.cmpop, value: Any, yes: _Step, no: _Step) -> _Step:
        if isinstance(op, ast.NotEq | ast.NotIn | ast.Gt | ast.Lt):
            yes, no = no, yes
        kind = self.table.axes[slot].kind
        if kind == "category":
            return slot, frozenset(value if isinstance(value, tuple) else [value]), yes, no
        if kind == "int" and isinstance(value, int) and not isinstance(op, ast.Eq | ast.NotEq):
            return (slot, value, yes, no) if isinstance(op, ast.LtE | ast.Gt) else (slot, value - 1, no, yes)
        return None


def _walk(step: Any, row: Sequence[Any]) -> str | None:
    while type(step) is tuple:
        slot, test, yes, no = step
        if type(test) is frozenset:
            step = yes if row[slot] in test else no
        elif slot is not None:
            step = yes if row[slot] <= test else no
        elif test is not None:
            step = yes if test(row) else no
        else:
            step = no if (name := _walk(yes, row)) is None else name
    return step
