"""A table's tree as C statements. What a leaf becomes is the exporter's choice."""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from autotune.export.c.syntax import block, indent, mentioned, wrapped
from autotune.expr import INT_MAX, INT_MIN, Expr, Kind, check, fold
from autotune.expr.to_c import FALSE, OR, TRUE, Code, Scope, connect, to_c
from autotune.table import Axis, Leaf, Node, Split, SubsetSplit, Table

# Gives statements that return on every path.
LeafWriter: TypeAlias = Callable[[Leaf, Scope], list[str]]

TYPES: dict[Kind, str] = {"int": "int64_t", "float": "double", "bool": "bool"}


def guarded_tree(table: Table, scope: Scope, write: LeafWriter, unmeasured: list[str]) -> list[str]:
    """Return a function's body: `unmeasured` outside the table's range, then the features and the tree."""
    outside, inside = list[Code](), scope
    for axis in (each for each in table.axes if table.outside == "incumbent" and each.kind != "category"):
        for op, limit in ((ast.Lt(), axis.low), (ast.Gt(), axis.high)):
            if limit is not None:
                outside.append(to_c(_against(axis.name, op, _limit(axis, op, limit)), scope))
        if axis.kind == "int":
            low = INT_MIN if axis.low is None else math.ceil(axis.low)
            inside = _narrow(inside, axis.name, low, INT_MAX if axis.high is None else math.floor(axis.high))

    declarations: dict[str, list[str]] = {}
    for name, feature in table.features.items():
        code = to_c(fold(feature, {**table.facts, **table.features}), inside)
        kind = check(feature, {**inside.kinds, **table.input_kinds()})
        declarations[name] = wrapped(f"const {TYPES[kind]} {scope.spelling[name]} = {code.text};")
        bounds = {**inside.bounds, name: (code.low, code.high)}
        inside = replace(inside, kinds={**inside.kinds, name: kind}, bounds=bounds)

    body = _Writer(table, write, unmeasured, declarations).covered(inside)
    return branch(connect(OR, outside), unmeasured, body)


def branch(test: Code, yes: list[str], no: list[str]) -> list[str]:
    """Return an `if` statement and what follows it. It needs no `else`, because `yes` returns."""
    if test in (TRUE, FALSE) or yes == no:
        return no if test == FALSE else yes
    return [*block(f"if ({test.text})", yes), *no]


def narrowed(scope: Scope, test: ast.expr, holds: bool) -> Scope:
    """Return the scope once `test` has this outcome, as far as it is a plain bound on an integer."""
    match test:
        case ast.Compare(
            left=ast.Name(id=name), ops=[ast.LtE()], comparators=[ast.Constant(value=int() as at)]
        ):
            if scope.kinds[name] == "int":
                return _narrow(scope, name, INT_MIN, at) if holds else _narrow(scope, name, at + 1, INT_MAX)
    return scope


class _Writer:
    def __init__(
        self, table: Table, write: LeafWriter, unmeasured: list[str], undeclared: Mapping[str, list[str]]
    ) -> None:
        self._table, self._write, self._unmeasured, self._undeclared = table, write, unmeasured, undeclared

    def covered(self, scope: Scope) -> list[str]:
        """Return the tree behind a test of each listed category. A switch at the root tests its own axis."""
        root, listed = self._table.root, [axis for axis in self._table.axes if axis.values is not None]
        first = root.axis if isinstance(root, SubsetSplit) else None
        inside = replace(scope, values={axis.name: frozenset(axis.values or ()) for axis in listed})
        if any(not values for values in inside.values.values()):
            return self._unmeasured
        if isinstance(root, SubsetSplit) and root.axis in inside.values:
            body = self._switch(root, inside, self._unmeasured)
        else:
            body = self.node(root, inside)
        for axis in reversed(listed):
            if axis.name != first:
                body = _among(axis.name, sorted(inside.values[axis.name]), scope, self._unmeasured, body)
        return body

    def node(self, node: Node, scope: Scope) -> list[str]:
        if isinstance(node, Leaf):
            return self._write(node, scope)
        if isinstance(node, SubsetSplit):
            return self._switch(node, scope, None)
        if node.feature in self._undeclared:
            # A feature is declared where it is first tested, so that only that path pays for it.
            rest = {name: each for name, each in self._undeclared.items() if name != node.feature}
            body = _Writer(self._table, self._write, self._unmeasured, rest).node(node, scope)
            is_read = scope.spelling[node.feature] in mentioned(body)
            return [*self._undeclared[node.feature] * is_read, *body]
        test = self._test(node, scope)
        code = to_c(test, scope)
        if code in (TRUE, FALSE):
            return self.node(node.yes if code == TRUE else node.no, scope)
        yes = self.node(node.yes, narrowed(scope, test.tree, True))
        return branch(code, yes, self.node(node.no, narrowed(scope, test.tree, False)))

    def _test(self, node: Split, scope: Scope) -> Expr:
        kind, limit = scope.kinds.get(node.feature), node.threshold
        known = self._table.facts
        if kind == "bool" and 0 <= limit < 1:
            return fold(Expr.of(ast.UnaryOp(ast.Not(), ast.Name(node.feature))), known)
        if kind == "int" and abs(limit) < 2**53:
            limit = math.floor(limit)
        return fold(_against(node.feature, ast.LtE(), limit), known)

    def _switch(self, top: SubsetSplit, scope: Scope, default: list[str] | None) -> list[str]:
        """Return adjacent splits on one category as one switch. Values with the same code share a case."""
        axis, cases = top.axis, dict[tuple[str, ...], list[str]]()
        possible = scope.values.get(axis)
        pending: list[tuple[Node, frozenset[str] | None, frozenset[str]]] = [(top, possible, frozenset())]
        while pending:
            # `values` is None on the path of unlisted values. `gone` holds those that branched off it.
            node, values, gone = pending.pop()
            if values is not None and not values:
                continue
            if isinstance(node, SubsetSplit) and node.axis == axis:
                chosen = frozenset(node.values)
                pending.append((node.no, values and values - chosen, gone | chosen))
                pending.append((node.yes, chosen - gone if values is None else values & chosen, gone))
            elif values is None:
                default = self.node(node, scope)
            else:
                lines = self.node(node, replace(scope, values={**scope.values, axis: values}))
                cases.setdefault(tuple(lines), []).extend(values)
        if default is None:
            default = list(max(reversed(cases.items()), key=lambda case: len(case[1]))[0])
        cases.pop(tuple(default), None)
        if axis in scope.strings or sum(map(len, cases.values())) < 2:
            for case, names in reversed(cases.items()):
                test = _against(axis, ast.In(), tuple(sorted(names)))
                default = branch(to_c(test, replace(scope, values={})), list(case), default)
            return default
        body = []
        for case, names in cases.items():
            body += [*(f"case {scope.constant(axis, name)}:" for name in sorted(names)), *_case_body(case)]
        return block(f"switch ({scope.spelling[axis]})", [*body, "default:", *_case_body(default)])


def _case_body(lines: Sequence[str]) -> list[str]:
    """Return the statements under a label, in braces if they declare a variable."""
    has_variable = any(line.startswith("const ") for line in lines)
    return ["{", *indent(lines), "}"] if has_variable else indent(lines)


def _among(axis: str, values: list[str], scope: Scope, otherwise: list[str], body: list[str]) -> list[str]:
    """Return code that runs `body` for these values of a category, and `otherwise` for the rest."""
    if axis in scope.strings or len(values) <= 2 or body == otherwise:
        return branch(to_c(_against(axis, ast.NotIn(), tuple(values)), scope), otherwise, body)
    cases = [f"case {scope.constant(axis, each)}:" for each in values]
    cases += ["    break;", "default:", *indent(otherwise)]
    return [*block(f"switch ({scope.spelling[axis]})", cases), *body]


def _against(name: str, op: ast.cmpop, value: object) -> Expr:
    return Expr.of(ast.Compare(ast.Name(name), [op], [ast.Constant(value)]))  # type: ignore[arg-type]


def _limit(axis: Axis, op: ast.cmpop, limit: int | float) -> int | float:
    if axis.kind == "float" or abs(limit) >= 2**53:
        return limit
    return math.ceil(limit) if isinstance(op, ast.Lt) else math.floor(limit)


def _narrow(scope: Scope, name: str, low: int, high: int) -> Scope:
    old_low, old_high = scope.bounds.get(name, (INT_MIN, INT_MAX))
    low, high = max(low, old_low), min(high, old_high)
    return replace(scope, bounds={**scope.bounds, name: (low, high)}) if low <= high else scope
