"""What an exporter is given."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from autotune.errors import AutotuneError, suggest
from autotune.export.cards import CardTable, by_card
from autotune.expr import Expr, Kind, fold, parse
from autotune.space.catalogue import arch_facts
from autotune.table import INCUMBENT, Axis, Leaf, Table, Variant
from autotune.table.model import EXPR_KINDS
from autotune.table.rule import ALWAYS, both, resolve


@dataclass(frozen=True)
class Request:
    """The tables of one space, sorted, with one for each arch or card, and the options that were given."""

    tables: tuple[Table, ...]
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.tables[0].axes

    def variants(self) -> list[str]:
        """Return the name of every variant that some table knows."""
        return sorted({name for table in self.tables for name in resolve(table).requires})


def arrange(tables: Sequence[Table], also: Mapping[str, str]) -> tuple[Table, ...]:
    """Return the tables of one export, checked and sorted, with a copy for each arch in `also`."""
    for table in tables:
        if table.space != tables[0].space:
            raise AutotuneError(
                f"The tables are of two spaces, {tables[0].space} and {table.space}. Export each alone."
            )
        if odd := axis_kinds(table).items() ^ axis_kinds(tables[0]).items():
            both_archs = f"The tables for {tables[0].arch} and {table.arch}"
            raise AutotuneError(f"{both_archs} differ in the axis {min(odd)[0]}. Export each alone.")
    by_arch = {table.arch: table for table in by_card(tables)}
    measured = {arch: table for arch, table in by_arch.items() if not isinstance(table, CardTable)}
    for arch, lender in also.items():
        if lender not in measured:
            raise AutotuneError(
                f"--also {arch}={lender}: no table is for {lender}. {suggest(lender, measured)}"
            )
        if arch in measured:
            raise AutotuneError(f"--also {arch}={lender}: {arch} has a table of its own.")
        # These two decide how the table is written, which must be the same for both archs.
        kept = {k: v for k, v in measured[lender].provenance.items() if k in ("options", "stock_matches")}
        by_arch[arch] = replace(_for_arch(measured[lender], arch), provenance={**kept, "lent_by": lender})
    return tuple(by_arch[arch] for arch in sorted(by_arch))


def other_archs(tables: Sequence[Table]) -> Table:
    """Return the table for an arch that has none: the incumbent, or else the best overall ranking.

    Nothing is known of such an arch, so a condition that reads its facts does not hold, and an incumbent that
    reads them, or on which the tables disagree, gives nothing.
    """

    def everywhere(name: str, field: str) -> Expr:
        found = [(getattr(each, field), t) for t in tables for each in t.variants if each.name == name]
        return reduce(both, dict.fromkeys(_without_facts(e or ALWAYS, t) or parse("False") for e, t in found))

    names = sorted({each.name for table in tables for each in table.variants})
    variants = tuple(Variant(n, everywhere(n, "requires"), everywhere(n, "measured")) for n in names)
    incumbents = [each.incumbent for each in tables]
    incumbent: Expr | Table | None = None
    if all(isinstance(each, Table) for each in incumbents):
        incumbent = other_archs([each for each in incumbents if isinstance(each, Table)])
    elif all(isinstance(each, Expr) for each in incumbents):
        rules = {_without_facts(t.incumbent, t) for t in tables if isinstance(t.incumbent, Expr)}
        incumbent = rules.pop() if len(rules) == 1 else None
    # Where there is a rule that we cannot give, the caller's own is better than a guess.
    overall = _mean_ranking(tables) if incumbent or not any(incumbents) else ()
    return Table(
        space=tables[0].space,
        arch="",
        axes=tuple(Axis(axis.name, axis.kind) for axis in tables[0].axes),
        variants=variants,
        root=Leaf((INCUMBENT, *overall)),
        overall=overall,
        incumbent=incumbent,
        toolchain={name: tool for table in reversed(tables) for name, tool in table.toolchain.items()},
    )


def axis_kinds(table: Table) -> dict[str, Kind]:
    return {axis.name: EXPR_KINDS[axis.kind] for axis in table.axes}


def candidates(table: Table, leaf: Leaf) -> tuple[str | None, ...]:
    """Return the entries that a lookup tries at a leaf. They include the incumbent if the table has one."""
    entries = dict.fromkeys((*leaf.ranking, INCUMBENT))
    return tuple(each for each in entries if each is not INCUMBENT or table.incumbent is not None)


def measured_bounds(table: Table) -> list[tuple[str, str]]:
    """Return the tests that a problem must pass to reach the tree, such as ("n", "<= 512")."""
    tests = [(axis.name, f"in {axis.values!r}") for axis in table.axes if axis.values is not None]
    for axis in (each for each in table.axes if table.outside == "incumbent" and each.kind != "category"):
        limits = {">=": axis.low, "<=": axis.high}
        tests += [(axis.name, f"{op} {limit!r}") for op, limit in limits.items() if limit is not None]
    return tests


def expressions(table: Table) -> Iterator[Expr]:
    """Yield every expression of the table and of its incumbent tables, with the facts folded in."""
    for rule in resolve(table).chain():
        yield from (*rule.requires.values(), *rule.measured.values())
        yield from (fold(each, rule.table.facts) for each in rule.table.features.values())
        if isinstance(rule.incumbent, Expr):
            yield rule.incumbent


def comparisons(tables: Sequence[Table]) -> Iterator[tuple[set[str], set[str]]]:
    """Yield the category axes and the string constants of each comparison of strings."""
    categories = {axis.name for axis in tables[0].axes if axis.kind == "category"}
    for expr in {expr for table in tables for expr in expressions(table)}:
        for node in ast.walk(expr.tree):
            if isinstance(node, ast.Compare):
                ends = [*_operands(node.left), *_operands(node.comparators[0])]
                if names := {each.id for each in ends if isinstance(each, ast.Name)} & categories:
                    values = [each.value for each in ends if isinstance(each, ast.Constant)]
                    flat = [item for each in values for item in (each if isinstance(each, tuple) else [each])]
                    yield names, {each for each in flat if isinstance(each, str)}


def _operands(node: ast.expr) -> list[ast.expr]:
    return [*_operands(node.body), *_operands(node.orelse)] if isinstance(node, ast.IfExp) else [node]


def _for_arch(table: Table, arch: str) -> Table:
    """Return the table with the facts of another arch."""
    facts = arch_facts(arch)
    incumbent = _for_arch(table.incumbent, arch) if isinstance(table.incumbent, Table) else table.incumbent
    moved = {name: facts.get(name, value) for name, value in table.facts.items()}
    return replace(table, arch=arch, facts=moved, incumbent=incumbent)


def _without_facts(expr: Expr, table: Table) -> Expr | None:
    written_out = fold(expr, table.features)
    return None if written_out.names & table.facts.keys() else written_out


def _mean_ranking(tables: Sequence[Table]) -> tuple[str, ...]:
    def total_rank(name: str) -> int:
        return sum((*table.overall, name).index(name) for table in tables)

    return tuple(sorted(sorted({name for table in tables for name in table.overall}), key=total_rank))
