"""The invariants that lookups and exports rely on."""

import ast
import math
import re
from collections.abc import Iterable, Mapping

from autotune.errors import AutotuneError
from autotune.expr import INT_MAX, INT_MIN, TOOLCHAIN, Expr, Kind, check, is_name
from autotune.table.model import EXPR_KINDS, MAX_DEPTH, Table
from autotune.table.nodes import Leaf, Node, Split

# Limits on an expression once the features that it reads are written out in it.
MAX_EXPANDED_SIZE = 50_000
MAX_EXPANDED_DEPTH = 100
MAX_EARLIER_TABLES = 32

_MACRO = re.compile(r"(?!.*(//|/\*|\*/))[\w ()+\-*/%<>&|]+", re.ASCII)


def validate(table: Table) -> None:
    """Raise `AutotuneError` unless every name in the table is defined and has the right kind."""
    _distinct([*(axis.name for axis in table.axes), *table.features], "axis or feature")
    _distinct([variant.name for variant in table.variants], "variant")
    for name in (*(axis.name for axis in table.axes), *table.features, *table.toolchain):
        _need(is_name(name), f"{name!r} is not a valid name")
    for axis in table.axes:
        _need(axis.kind in EXPR_KINDS, f"axis {axis.name} has the unknown kind {axis.kind!r}")
        for limit in (axis.low, axis.high):
            _need(limit is None or _is_number(limit), f"a limit of axis {axis.name} is not a number")
        _need(axis.values is None or axis.kind == "category", f"axis {axis.name} is numeric but lists values")
    _need(table.outside in ("incumbent", "nearest"), '"outside" must be "incumbent" or "nearest"')
    for name, tool in table.toolchain.items():
        usable = len(tool.macros) <= 3 and all(map(_MACRO.fullmatch, tool.macros))
        _need(usable, f"the macros of toolchain.{name} must be up to three preprocessor expressions")

    kinds = table.input_kinds()
    extents: dict[str, tuple[int, int]] = {}
    for name, feature in table.features.items():
        readable = {key: kind for key, kind in kinds.items() if not key.startswith(TOOLCHAIN)}
        kinds[name] = check(feature, readable, "int", "float", "bool", where=f"feature {name}")
        extents[name] = _extent(feature.tree, extents)
    for variant in table.variants:
        for condition in filter(None, (variant.requires, variant.measured)):
            check(condition, kinds, "bool", where=f"variant {variant.name}")
            _extent(condition.tree, extents)
        _need(
            isinstance(variant.params, Mapping)
            and all(isinstance(each, int | float | str) for each in variant.params.values()),
            f"the parameters of variant {variant.name} must be numbers, booleans or strings, by name",
        )
        _need(isinstance(variant.returns, str), f"`returns` of variant {variant.name} is not a string")
    if isinstance(table.incumbent, Expr):
        check(table.incumbent, kinds, "str", where="incumbent")
        _extent(table.incumbent.tree, extents)
        _names_variants(table.incumbent.tree)
    elif table.incumbent is not None:
        _need(
            _earlier_tables(table) <= MAX_EARLIER_TABLES,
            f"over {MAX_EARLIER_TABLES} earlier tables are nested",
        )
        validate(table.incumbent)
        ours = {axis.name: axis.kind for axis in table.axes}
        for axis in table.incumbent.axes:
            _need(ours.get(axis.name) == axis.kind, f"the incumbent's axis {axis.name} is not in the table")
        for name in table.incumbent.features:
            _need(name not in ours, f"{name} is an axis of the table and a feature of the incumbent")
    variants = {variant.name for variant in table.variants}
    _node(Leaf(table.overall), kinds, variants, 0)
    _node(table.root, kinds, variants, 0)


def _node(node: Node, kinds: Mapping[str, Kind], variants: set[str], depth: int) -> None:
    _need(depth <= MAX_DEPTH, f"the tree is deeper than {MAX_DEPTH}")
    if isinstance(node, Leaf):
        for name in node.ranking:
            _need(name is None or name in variants, f"a ranking names the unknown variant {name!r}")
        return
    if isinstance(node, Split):
        numeric = kinds.get(node.feature) in ("int", "float", "bool")
        _need(numeric, f"a split reads {node.feature!r}, which is not a numeric axis or a feature")
        _need(_is_number(node.threshold), f"the threshold of {node.feature} is not a number")
    else:
        _need(kinds.get(node.axis) == "str" and is_name(node.axis), f"{node.axis!r} is not a category")
    _node(node.yes, kinds, variants, depth + 1)
    _node(node.no, kinds, variants, depth + 1)


def _extent(node: ast.expr, features: Mapping[str, tuple[int, int]]) -> tuple[int, int]:
    """Return an expression's size and depth with its features inlined. Raise if they pass the limits."""
    if isinstance(node, ast.Name):
        return features.get(node.id, (1, 1))
    parts = [_extent(each, features) for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    size, depth = 1 + sum(part[0] for part in parts), 1 + max((part[1] for part in parts), default=0)
    _need(
        size <= MAX_EXPANDED_SIZE and depth <= MAX_EXPANDED_DEPTH,
        f"with its features written out, an expression may have at most {MAX_EXPANDED_SIZE} terms and nest "
        f"{MAX_EXPANDED_DEPTH} deep",
    )
    return size, depth


def _names_variants(node: ast.expr) -> None:
    if isinstance(node, ast.IfExp):
        _names_variants(node.body)
        _names_variants(node.orelse)
    else:
        _need(isinstance(node, ast.Constant), f"the incumbent gives `{ast.unparse(node)}`, not a quoted name")


def _earlier_tables(table: Table) -> int:
    return 1 + _earlier_tables(table.incumbent) if isinstance(table.incumbent, Table) else 0


def _is_number(value: object) -> bool:
    return (
        math.isfinite(value)
        if isinstance(value, float)
        else type(value) is int and INT_MIN <= value <= INT_MAX
    )


def _distinct(names: Iterable[str], what: str) -> None:
    seen = set()
    for name in names:
        _need(name not in seen, f"{what} {name!r} appears twice")
        seen.add(name)


def _need(holds: bool, complaint: str) -> None:
    if not holds:
        raise AutotuneError(f"{complaint}.")
