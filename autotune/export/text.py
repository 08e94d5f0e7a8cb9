"""A table's rule, for a person to read."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from textwrap import shorten

from autotune.export.decisions import Known
from autotune.expr import Expr, fold
from autotune.table import INCUMBENT, Leaf, Node, Split, Table
from autotune.table.display import visible
from autotune.table.model import expressions_besides_features
from autotune.table.rule import ALWAYS, resolve

# How much of a ranking is shown.
_SHOWN = 3


def rule_text(table: Table) -> str:
    """Return the tree as indented conditions, then its features and what an unmeasured problem gets."""
    categories = {axis.name: axis.values for axis in table.axes if axis.values is not None}
    oblique = oblique_features(table)
    lines = list(_branches(table, _written_out(table.root, oblique), categories))
    read = features_read(table) - oblique.keys()
    lines += [f"where {name} = {expr}" for name, expr in table.features.items() if name in read]
    if isinstance(table.incumbent, Table):
        count = len(table.incumbent.leaves())
        lines.append(f"incumbent: an earlier table of {count} {'leaf' if count == 1 else 'leaves'}")
    elif table.incumbent is not None:
        lines.append(f"incumbent: {table.incumbent}")
    for name, condition in _barred(table).items():
        where = "is never used" if condition.text == "False" else f"only where {shorten(condition.text, 160)}"
        lines.append(f"{visible(name)} {where}")
    fallback = "incumbent" if table.incumbent is not None else _ranking(table, Leaf(table.overall))
    if table.outside == "incumbent":
        lines.append(f"anything unmeasured: {fallback}")
    elif categories:
        lines.append(f"an unmeasured {' or '.join(categories)}: {fallback}")
    return "\n".join(lines)


def threshold_axis(table: Table) -> str | None:
    """Return the axis of a threshold table, which is empty if it has no sizes, or None for a free tree."""
    options = table.provenance.get("options")
    is_thresholds = isinstance(options, Mapping) and options.get("form") == "thresholds"
    return str(options.get("along", "")) if is_thresholds and options else None


def features_read(table: Table) -> set[str]:
    """Return the names that the tree's splits read, directly or through a feature."""
    read = {node.feature for node in table.nodes() if isinstance(node, Split)}
    for name, expr in reversed(list(table.features.items())):
        if name in read:
            read |= expr.names
    return read


def oblique_features(table: Table) -> dict[str, Expr]:
    """Return the features with logarithms that serve one split alone. They read best written out in it."""
    tested = Counter(node.feature for node in table.nodes() if isinstance(node, Split))
    others = (*table.features.values(), *expressions_besides_features(table))
    read = {name for each in others for name in each.names}
    features = table.features.items()
    return {name: e for name, e in features if tested[name] == 1 and name not in read and e.calls("log2")}


def _written_out(node: Node, features: Mapping[str, Expr]) -> Node:
    if isinstance(node, Leaf):
        return node
    if isinstance(node, Split) and node.feature in features:
        expr = features[node.feature]
        node = replace(
            node, feature=expr.text if isinstance(expr.tree, ast.BinOp | ast.Call) else f"({expr})"
        )
    return replace(node, yes=_written_out(node.yes, features), no=_written_out(node.no, features))


def _branches(table: Table, node: Node, categories: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    word = "if"
    while not isinstance(node, Leaf) and not _is_steps(table, node):
        yes = no = categories
        if isinstance(node, Split):
            test = f"{node.feature} <= {_number(node.threshold)}"
        else:
            left = categories.get(node.axis, node.values)
            values = tuple(each for each in node.values if each in left)
            listed = ", ".join(map(visible, values))
            test = f"{node.axis} == {listed}" if len(values) == 1 else f"{node.axis} in ({listed})"
            yes = {**categories, node.axis: values}
            if node.axis in categories:
                no = {**categories, node.axis: tuple(each for each in left if each not in values)}
        yield from _under(f"{word} {test}:", table, node.yes, yes)
        node, categories, word = node.no, no, "elif"
    yield from _under("else:" if word == "elif" else "always:", table, node, categories)


def _barred(table: Table) -> dict[str, Expr]:
    """Return the condition of each variant that the incumbent can name where it is not allowed."""
    rule, found = resolve(table), {}

    def check(node: ast.expr, known: Known) -> None:
        if isinstance(node, ast.IfExp):
            known.branch(Expr.of(node.test), partial(check, node.body), partial(check, node.orelse))
        elif isinstance(node, ast.Constant):
            name = str(node.value)
            if known.branch(rule.requires[name], lambda _: True, lambda _: False) is not True:
                found[name] = rule.requires[name]

    if isinstance(rule.incumbent, Expr):
        check(rule.incumbent.tree, Known(table.input_kinds()))
    return found


def _number(value: int | float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.10g}"


def _is_steps(table: Table, node: Node) -> bool:
    """Return whether the node is a threshold table's thresholds, which are written on one line."""
    if isinstance(node, Leaf):
        return True
    is_along = isinstance(node, Split) and node.feature == threshold_axis(table)
    return is_along and isinstance(node.yes, Leaf) and _is_steps(table, node.no)


def _under(head: str, table: Table, node: Node, categories: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    steps, rest = [], node
    while isinstance(rest, Split) and rest.feature == threshold_axis(table) and isinstance(rest.yes, Leaf):
        steps.append(f"{_ranking(table, rest.yes)} to {rest.feature} = {_number(rest.threshold)}; ")
        rest = rest.no
    if isinstance(rest, Leaf):
        yield f"{head} {''.join(steps)}{'then ' * bool(steps)}{_ranking(table, rest)}"
    else:
        yield head
        yield from (f"    {line}" for line in _branches(table, node, categories))


def _ranking(table: Table, leaf: Leaf) -> str:
    """Return the head of a ranking, up to the first entry that nothing can rule out."""
    conditional: set[str | None] = {
        each.name
        for each in table.variants
        if any(test and fold(test, table.facts) != ALWAYS for test in (each.requires, each.measured))
    }
    # Where the incumbent's choice is barred, as after a failure, the ranking goes on.
    if _barred(table):
        conditional.add(INCUMBENT)
    names = []
    for name in leaf.ranking:
        if name is not INCUMBENT or table.incumbent is not None:
            names.append("incumbent" if name is INCUMBENT else visible(name))
            if name not in conditional:
                break
    shown = names[:_SHOWN] + ["..."] * (len(names) > _SHOWN)
    return ", else ".join(shown) or ("none" if table.incumbent is None else "incumbent")
