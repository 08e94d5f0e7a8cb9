"""A table's conditions with its facts and features folded in: what lookups and exports both start from."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from autotune.expr import TOOLCHAIN, Expr, Value, Version, fold, outcomes, parse
from autotune.table.model import Table, Tool

ALWAYS = parse("True")


@dataclass(frozen=True)
class Rule:
    """A table whose conditions read only axes and versions. An unknown version makes a condition false."""

    table: Table
    # Both have every name that this rule, its incumbent or a later rule can give.
    requires: Mapping[str, Expr]
    measured: Mapping[str, Expr]
    incumbent: "Expr | Rule | None"
    toolchain: Mapping[str, Tool]

    def chain(self) -> Iterator["Rule"]:
        """Yield this rule, then those of the earlier tables that serve as its incumbent."""
        yield self
        if isinstance(self.incumbent, Rule):
            yield from self.incumbent.chain()


def resolve(table: Table) -> Rule:
    """Return the table's rule. A table that is its incumbent inherits its `requires` and versions."""
    return _resolve(table, {}, {})


def folded_incumbent(rule: Rule, versions: Mapping[str, Version | None]) -> Expr | None:
    """Return the incumbent's expression on this toolchain, or None if it reads an unknown version."""
    if not isinstance(rule.incumbent, Expr):
        return None
    known = {TOOLCHAIN + name: each for name, each in versions.items() if each is not None}
    unknown = [name for name in rule.incumbent.names if name.startswith(TOOLCHAIN) and name not in known]
    return None if unknown else fold(rule.incumbent, known)


def both(first: Expr, second: Expr) -> Expr:
    if first == ALWAYS or second in (ALWAYS, first):
        return second if first == ALWAYS else first
    return Expr.of(ast.BoolOp(ast.And(), [first.tree, second.tree]))


def _resolve(table: Table, binding: Mapping[str, Expr], later_tools: Mapping[str, Tool]) -> Rule:
    known: dict[str, Value | Expr] = {**table.facts, **table.features}
    own = {each.name: fold(each.requires or ALWAYS, known) for each in table.variants}
    incumbent: Expr | Rule | None = (
        fold(table.incumbent, known) if isinstance(table.incumbent, Expr) else None
    )
    named = sorted(outcomes(incumbent)) if isinstance(incumbent, Expr) else []
    requires = {
        name: both(own.get(name, ALWAYS), binding.get(name, ALWAYS)) for name in (*own, *named, *binding)
    }
    tools = {**table.toolchain, **later_tools}
    if isinstance(table.incumbent, Table):
        incumbent = _resolve(table.incumbent, requires, tools)
        tools = dict(incumbent.toolchain)
        requires |= {name: ALWAYS for name in incumbent.requires if name not in requires}
    measured = {each.name: fold(each.measured, known) for each in table.variants if each.measured}
    return Rule(table, requires, dict.fromkeys(requires, ALWAYS) | measured, incumbent, tools)
