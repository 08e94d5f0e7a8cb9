"""A table's rule, for a person to read."""

from collections.abc import Iterator, Mapping

from autotune.table import INCUMBENT, Leaf, Node, Split, Table
from autotune.table.display import visible
from autotune.table.rule import ALWAYS

# How much of a ranking is shown.
_SHOWN = 3


def rule_text(table: Table) -> str:
    """Return the tree as indented conditions, then its features and what an unmeasured problem gets."""
    categories = {axis.name: axis.values for axis in table.axes if axis.values is not None}
    lines = list(_branches(table, table.root, categories))
    read = features_read(table)
    lines += [f"where {name} = {expr}" for name, expr in table.features.items() if name in read]
    if isinstance(table.incumbent, Table):
        count = len(table.incumbent.leaves())
        lines.append(f"incumbent: an earlier table of {count} {'leaf' if count == 1 else 'leaves'}")
    elif table.incumbent is not None:
        lines.append(f"incumbent: {table.incumbent}")
    fallback = "incumbent" if table.incumbent is not None else _ranking(table, Leaf(table.overall))
    if table.outside == "incumbent":
        lines.append(f"anything unmeasured: {fallback}")
    elif categories:
        lines.append(f"an unmeasured {' or '.join(categories)}: {fallback}")
    return "\n".join(lines)


def features_read(table: Table) -> set[str]:
    """Return the names that the tree's splits read, directly or through a feature."""
    read = {node.feature for node in table.nodes() if isinstance(node, Split)}
    for name, expr in reversed(list(table.features.items())):
        if name in read:
            read |= expr.names
    return read


def _branches(table: Table, node: Node, categories: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    word = "if"
    while not isinstance(node, Leaf):
        yes = no = categories
        if isinstance(node, Split):
            threshold = node.threshold
            test = f"{node.feature} <= {threshold if isinstance(threshold, int) else f'{threshold:.10g}'}"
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


def _under(head: str, table: Table, node: Node, categories: Mapping[str, tuple[str, ...]]) -> Iterator[str]:
    if isinstance(node, Leaf):
        yield f"{head} {_ranking(table, node)}"
    else:
        yield head
        yield from (f"    {line}" for line in _branches(table, node, categories))


def _ranking(table: Table, leaf: Leaf) -> str:
    """Return the head of a ranking, up to the first entry that nothing can rule out."""
    conditional = {each.name for each in table.variants if {each.requires, each.measured} - {None, ALWAYS}}
    names = []
    for name in leaf.ranking:
        if name is not INCUMBENT or table.incumbent is not None:
            names.append("incumbent" if name is INCUMBENT else visible(name))
            if name not in conditional:
                break
    shown = names[:_SHOWN] + ["..."] * (len(names) > _SHOWN)
    return ", else ".join(shown) or ("none" if table.incumbent is None else "incumbent")
