"""The invariants that lookups and exports rely on."""

import math
from collections.abc import Iterable, Mapping

from autotune.errors import AutotuneError
from autotune.expr import TOOLCHAIN, Expr, Kind, check, is_name
from autotune.table.model import EXPR_KINDS, MAX_DEPTH, Leaf, Node, Split, Table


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

    kinds = table.input_kinds()
    for name, feature in table.features.items():
        readable = {key: kind for key, kind in kinds.items() if not key.startswith(TOOLCHAIN)}
        kinds[name] = check(feature, readable, "int", "float", "bool", where=f"feature {name}")
    for variant in table.variants:
        for condition in filter(None, (variant.requires, variant.measured)):
            check(condition, kinds, "bool", where=f"variant {variant.name}")
    if isinstance(table.incumbent, Expr):
        check(table.incumbent, kinds, "str", where="incumbent")
    elif table.incumbent is not None:
        validate(table.incumbent)
        ours = {axis.name: axis.kind for axis in table.axes}
        for axis in table.incumbent.axes:
            _need(ours.get(axis.name) == axis.kind, f"the incumbent's axis {axis.name} is not in the table")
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


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _distinct(names: Iterable[str], what: str) -> None:
    seen = set()
    for name in names:
        _need(name not in seen, f"{what} {name!r} appears twice")
        seen.add(name)


def _need(holds: bool, complaint: str) -> None:
    if not holds:
        raise AutotuneError(f"{complaint}.")
