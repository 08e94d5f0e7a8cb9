"""Compile a rule to one Python function, because walking a tree of objects takes several microseconds.

No text of the table is parsed or run. The function is assembled from syntax nodes, in which the table's names
are numbered variables and its strings are constants, and it sees no built-in but four of arithmetic.
"""

import ast
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from autotune.expr import Expr, Version, fold, fold_versions, parse
from autotune.expr.to_python import FUNCTIONS, ToPython, call, load
from autotune.table.model import EXPR_KINDS, Axis
from autotune.table.nodes import INCUMBENT, Leaf, Node, Split
from autotune.table.rule import Rule, both, folded_incumbent

_GLOBALS = {
    "__builtins__": {"abs": abs, "float": float, "max": max, "min": min},
    **FUNCTIONS,
    # Oblique tests take the logarithms of the same few sizes many times.
    "_log2": lru_cache(maxsize=4096)(FUNCTIONS["_log2"]),
}


def assemble(
    rule: Rule,
    axes: Sequence[Axis],
    available: Collection[str] | None,
    versions: Mapping[str, Version | None],
) -> Callable[..., str | None]:
    """Return a function of the values of `axes` that gives the rule's first admissible variant."""
    writer = _Writer(rule, axes, available, versions)
    module = ast.parse(f"def lookup({', '.join(writer.variables.values())}): pass")
    assert isinstance(module.body[0], ast.FunctionDef)
    module.body[0].body = writer.body()
    constants = compile(ast.fix_missing_locations(module), "<table>", "exec").co_consts
    earlier = (
        assemble(rule.incumbent, axes, available, versions) if isinstance(rule.incumbent, Rule) else None
    )
    [code] = (each for each in constants if isinstance(each, CodeType))
    return FunctionType(code, {**_GLOBALS, "earlier": earlier})


class _Writer:
    """Builds the function's statements. Each block returns a variant, or falls through to the next."""

    def __init__(
        self,
        rule: Rule,
        axes: Sequence[Axis],
        available: Collection[str] | None,
        versions: Mapping[str, Version | None],
    ) -> None:
        self.variables = {axis.name: f"axis{slot}" for slot, axis in enumerate(axes)}
        self._rule, self._available = rule, available
        self._python = ToPython(
            {axis.name: EXPR_KINDS[axis.kind] for axis in axes}, self.variables, inline=True
        )
        self._fold_versions: Callable[[Expr], Expr] = lambda condition: fold_versions(condition, {}, versions)
        self._entries: dict[str | None, list[ast.stmt]] = {
            each.name: self._offer(each.name, both(rule.requires[each.name], rule.measured[each.name]))
            for each in rule.table.variants
        }
        if isinstance(rule.incumbent, Rule):
            found = ast.NamedExpr(
                ast.Name("name", ast.Store()), call("earlier", *map(load, self.variables.values()))
            )
            test = ast.Compare(found, [ast.IsNot()], [ast.Constant(None)])
            self._entries[INCUMBENT] = [ast.If(test, [ast.Return(load("name"))], [])]
        else:
            incumbent = folded_incumbent(rule, versions)
            self._entries[INCUMBENT] = [] if incumbent is None else self._branches(incumbent.tree)

    def body(self) -> list[ast.stmt]:
        table, covered = self._rule.table, []
        for axis in table.axes:
            if axis.values is not None:
                covered.append(self._against(axis.name, ast.In(), frozenset(axis.values)))
            elif table.outside == "incumbent" and axis.kind != "category":
                limits = ((ast.GtE(), axis.low), (ast.LtE(), axis.high))
                covered += [self._against(axis.name, op, limit) for op, limit in limits if limit is not None]
        test = ast.BoolOp(ast.And(), [*covered, ast.Constant(True), ast.Constant(True)])
        return [ast.If(test, self._node(table.root), self._node(Leaf((INCUMBENT, *table.overall))))]

    def _against(self, axis: str, op: ast.cmpop, value: Any) -> ast.expr:
        return ast.Compare(load(self.variables[axis]), [op], [ast.Constant(value)])

    def _node(self, node: Node) -> list[ast.stmt]:
        if isinstance(node, Leaf):
            statements: list[ast.stmt] = []
            for name in dict.fromkeys((*node.ranking, INCUMBENT)):
                statements += self._entries[name]
                if statements and isinstance(statements[-1], ast.Return):
                    return statements
            return [*statements, ast.Return(ast.Constant(None))]
        if isinstance(node, Split):
            table = self._rule.table
            split = fold(parse(f"{node.feature} <= {node.threshold!r}"), {**table.facts, **table.features})
            test = self._python.tree(split.tree)
        else:
            test = self._against(node.axis, ast.In(), frozenset(node.values))
        return [ast.If(test, self._node(node.yes), self._node(node.no))]

    def _branches(self, node: ast.expr) -> list[ast.stmt]:
        if isinstance(node, ast.IfExp):
            yes, no = self._branches(node.body), self._branches(node.orelse)
            return [ast.If(self._python.tree(node.test), yes or [ast.Pass()], no)]
        assert isinstance(node, ast.Constant) and isinstance(node.value, str)
        return self._offer(node.value, self._rule.requires[node.value])

    def _offer(self, name: str, condition: Expr) -> list[ast.stmt]:
        if self._available is not None and name not in self._available:
            return []
        test, give = self._fold_versions(condition).tree, list[ast.stmt]([ast.Return(ast.Constant(name))])
        if isinstance(test, ast.Constant):
            return give if test.value else []
        return [ast.If(self._python.tree(test), give, [])]
