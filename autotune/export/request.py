"""What an export target is given."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from autotune.errors import AutotuneError, suggest
from autotune.export.cards import CardTable, by_card
from autotune.expr import Expr, fold, parse
from autotune.results.model import Results
from autotune.space.catalogue import arch_facts
from autotune.table import INCUMBENT, Axis, Leaf, Table, Variant
from autotune.table.rule import ALWAYS, both, resolve


@dataclass(frozen=True)
class Request:
    """Tables of one space, one for each arch or `CardTable` and sorted, and the options that targets read."""

    tables: tuple[Table, ...]
    # Opens the identifiers of generated code.
    name: str
    returns: Mapping[str, str] = field(default_factory=dict)
    build_flags: tuple[str, ...] = ()
    results: tuple[Results, ...] = ()

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.tables[0].axes

    def variants(self) -> list[str]:
        """Every name that some table can give."""
        return sorted({name for table in self.tables for name in resolve(table).requires})


def arrange(tables: Sequence[Table], also: Mapping[str, str]) -> tuple[Table, ...]:
    """Check that the tables belong in one export, and add those that `also` lends."""
    for table in tables:
        if table.space != tables[0].space:
            raise AutotuneError(
                f"The tables are of two spaces, {tables[0].space} and {table.space}. Export each alone."
            )
        if _signature(table) != _signature(tables[0]):
            odd = min(_signature(table) ^ _signature(tables[0]))[0]
            raise AutotuneError(
                f"The tables for {tables[0].arch} and {table.arch} differ in the axis {odd}. Export each "
                "alone."
            )
    by_arch = {table.arch: table for table in by_card(tables)}
    measured = {arch: table for arch, table in by_arch.items() if not isinstance(table, CardTable)}
    for arch, lender in also.items():
        if lender not in measured:
            raise AutotuneError(
                f"--also {arch}={lender}: no table is for {lender}. {suggest(lender, measured)}"
            )
        if arch in measured:
            raise AutotuneError(f"--also {arch}={lender}: {arch} has a table of its own.")
        lent = _moved(measured[lender], arch)
        by_arch[arch] = replace(lent, provenance={"lent_by": lender})
    return tuple(by_arch[arch] for arch in sorted(by_arch))


def other_archs(tables: Sequence[Table]) -> Table:
    """The table for an arch that has none: the incumbent, and without one the best overall ranking.

    Nothing is known of such an arch, so a condition that reads its facts does not hold, and an incumbent that
    reads them, or on which the tables disagree, gives nothing.
    """
    conditions: dict[str, list[Variant]] = {}
    for table in tables:
        for each in table.variants:
            requires, measured = (
                _factless(e or ALWAYS, table) or parse("False") for e in (each.requires, each.measured)
            )
            conditions.setdefault(each.name, []).append(Variant(each.name, requires, measured))
    variants = tuple(
        Variant(
            name,
            reduce(both, dict.fromkeys(each.requires or ALWAYS for each in alike)),
            reduce(both, dict.fromkeys(each.measured or ALWAYS for each in alike)),
        )
        for name, alike in sorted(conditions.items())
    )
    incumbents = [each.incumbent for each in tables]
    incumbent: Expr | Table | None = None
    if all(isinstance(each, Table) for each in incumbents):
        incumbent = other_archs([each for each in incumbents if isinstance(each, Table)])
    elif all(isinstance(each, Expr) for each in incumbents):
        rules = {_factless(t.incumbent, t) for t in tables if isinstance(t.incumbent, Expr)}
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


def expressions(table: Table) -> Iterator[Expr]:
    """Every expression of the table and of earlier ones, with the facts folded in."""
    for rule in resolve(table).chain():
        yield from (*rule.requires.values(), *rule.measured.values())
        yield from (fold(each, rule.table.facts) for each in rule.table.features.values())
        if isinstance(rule.incumbent, Expr):
            yield rule.incumbent


def comparisons(tables: Sequence[Table]) -> Iterator[tuple[set[str], set[str]]]:
    """For each comparison of strings, the categories and the constants that meet in it."""
    categories = {axis.name for axis in tables[0].axes if axis.kind == "category"}
    for expr in {expr for table in tables for expr in expressions(table)}:
        for node in ast.walk(expr.tree):
            if isinstance(node, ast.Compare):
                ends = [*_ends(node.left), *_ends(node.comparators[0])]
                if names := {each.id for each in ends if isinstance(each, ast.Name)} & categories:
                    values = [each.value for each in ends if isinstance(each, ast.Constant)]
                    flat = [item for each in values for item in (each if isinstance(each, tuple) else [each])]
                    yield names, {each for each in flat if isinstance(each, str)}


def _ends(node: ast.expr) -> list[ast.expr]:
    return [*_ends(node.body), *_ends(node.orelse)] if isinstance(node, ast.IfExp) else [node]


def _signature(table: Table) -> set[tuple[str, str]]:
    return {(axis.name, axis.kind) for axis in table.axes}


def _moved(table: Table, arch: str) -> Table:
    """The table with its conditions reading the facts of another arch."""
    facts = arch_facts(arch)
    incumbent = _moved(table.incumbent, arch) if isinstance(table.incumbent, Table) else table.incumbent
    moved = {name: facts.get(name, value) for name, value in table.facts.items()}
    return replace(table, arch=arch, facts=moved, incumbent=incumbent)


def _factless(expr: Expr, table: Table) -> Expr | None:
    written_out = fold(expr, table.features)
    return None if written_out.names & table.facts.keys() else written_out


def _mean_ranking(tables: Sequence[Table]) -> tuple[str, ...]:
    def total_rank(name: str) -> int:
        return sum((*table.overall, name).index(name) for table in tables)

    return tuple(sorted(sorted({name for table in tables for name in table.overall}), key=total_rank))
