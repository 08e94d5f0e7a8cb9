"""Which variants an export holds, and their parameters."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from autotune.errors import AutotuneError
from autotune.export.plugin import Option
from autotune.export.request import Request
from autotune.expr import Expr, outcomes, parse
from autotune.table import INCUMBENT, Leaf, Node, Table
from autotune.table.rule import ALWAYS, Rule, both, resolve

# Up to this many, every variant stays in the rankings, for callers that lack some.
_FEW = 48
_HELP = f"which variants to hold. Default: all of up to {_FEW}, and otherwise those that can be chosen."
KEEP = Option("--keep", "keep", _HELP, "all|chosen")


def trimmed(request: Request) -> Request:
    """Return the request with only the variants that --keep asks for. No first choice changes."""
    if (keep := request.options.get("keep")) not in (None, "all", "chosen"):
        raise AutotuneError(f"--keep must be all or chosen, not {keep!r}.")

    def trim(table: Table) -> Table:
        if keep == "all" or (keep is None and (len(table.variants) <= _FEW or _is_for_filtering(table))):
            return table
        return _with_only(table, {name for rule in resolve(table).chain() for name in _choosable(rule)})

    return replace(request, tables=tuple(map(trim, request.tables)))


def parameters_of(table: Table) -> dict[str, Mapping[str, Any]]:
    """Return the parameters of each variant that the table or its incumbent tables list."""
    earlier = parameters_of(table.incumbent) if isinstance(table.incumbent, Table) else {}
    return earlier | {each.name: each.params or earlier.get(each.name, {}) for each in table.variants}


def shared_parameters(request: Request) -> dict[str, Mapping[str, Any]]:
    """Return every variant's parameters, as the first table that has some gives them."""
    given = [parameters_of(table) for table in request.tables]
    return {name: next((each[name] for each in given if each.get(name)), {}) for name in request.variants()}


def own_parameters(request: Request) -> dict[tuple[str, str], Mapping[str, Any]]:
    """Return the parameters by arch and variant, where they differ from the shared ones."""
    shared = shared_parameters(request)
    return {
        (table.arch, name): params
        for table in request.tables
        for name, params in parameters_of(table).items()
        if params and params != shared[name]
    }


def _is_for_filtering(table: Table) -> bool:
    """Return whether the variants are solvers that apply to few problems each, so that callers skip most."""
    problems, samples = (table.provenance.get(key) for key in ("problems", "samples"))
    if not isinstance(problems, int) or not isinstance(samples, int):
        return False
    return 2 * samples < problems * len(table.variants) and not any(each.params for each in table.variants)


def _choosable(rule: Rule) -> Iterator[str]:
    """Yield what the rule can give a caller who has every variant."""
    table, never = rule.table, parse("False")
    named = outcomes(rule.incumbent) if isinstance(rule.incumbent, Expr) else frozenset()
    yield from named
    for ranking in (*(leaf.ranking for leaf in table.leaves()), table.overall):
        tried = {never}
        for name in (each for each in ranking if each is not INCUMBENT):
            condition = both(rule.requires[name], rule.measured[name])
            # A variant is hidden by an earlier one that has the same condition.
            if condition not in tried:
                tried.add(condition)
                yield name
            if condition == ALWAYS:
                break


def _with_only(table: Table, names: set[str]) -> Table:
    def filtered(node: Node) -> Node:
        if isinstance(node, Leaf):
            return Leaf(tuple(each for each in node.ranking if each is INCUMBENT or each in names))
        return replace(node, yes=filtered(node.yes), no=filtered(node.no))

    earlier = table.incumbent
    return replace(
        table,
        variants=tuple(each for each in table.variants if each.name in names),
        root=filtered(table.root),
        overall=tuple(each for each in table.overall if each in names),
        incumbent=_with_only(earlier, names) if isinstance(earlier, Table) else earlier,
    )
