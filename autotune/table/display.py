"""A table as HTML, for notebooks and reports. Every name is escaped here."""

from collections.abc import Callable, Mapping
from html import escape

from autotune.table.model import INCUMBENT, Leaf, Node, Split, Table

# How much of a ranking is shown.
_SHOWN = 3


def visible(text: object) -> str:
    """Text whose control characters can be seen, and cannot break a document."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text)
    )


def facts_html(title: str, facts: Mapping[str, object]) -> str:
    """A heading over rows of a label and a value. Those whose value is None are left out."""
    rows = "".join(
        f'<tr><th>{_text(label)}</th><td style="text-align:left">{_text(value)}</td></tr>'
        for label, value in facts.items()
        if value is not None
    )
    return f"<p><b>{_text(title)}</b></p><table>{rows}</table>"


def table_html(table: Table) -> str:
    count = len(table.leaves())
    title = f"{table.space} on {table.arch}: {count} {'leaf' if count == 1 else 'leaves'}"
    return facts_html(title, terms(table)) + tree_html(table)


def terms(table: Table) -> dict[str, str]:
    """What the tree leaves unsaid: its features, its incumbent, and what an unmeasured problem gets."""
    found = {f"feature {name}": expr.text for name, expr in table.features.items()}
    if isinstance(table.incumbent, Table):
        found["incumbent"] = "an earlier table"
    elif table.incumbent is not None:
        found["incumbent"] = table.incumbent.text
    if table.incumbent is not None:
        found["a ranking ends with"] = "the incumbent"
    fallback = ", else ".join(table.overall[:_SHOWN]) if table.incumbent is None else "the incumbent"
    if any(axis.values is not None for axis in table.axes):
        found["an unmeasured value gets"] = fallback
    found["a size out of range gets"] = fallback if table.outside == "incumbent" else "the nearest leaf"
    return found


def tree_html(
    table: Table,
    mark: Callable[[str], str] = lambda name: "",
    remark: Callable[[Leaf], str] = lambda leaf: "",
) -> str:
    """Nested lists. `mark` gives the HTML before a variant's name, and `remark` that after a leaf."""

    def ranking(leaf: Leaf) -> str:
        # The incumbent ends every ranking: what follows it is reached only where it cannot run.
        ends = table.incumbent is not None and INCUMBENT in leaf.ranking
        names = [
            mark(name) + _text(name)
            for name in leaf.ranking[: leaf.ranking.index(INCUMBENT) if ends else None]
            if name is not INCUMBENT
        ] or ["<i>none</i>" if table.incumbent is None else "<i>incumbent</i>"]
        rest = "".join(f", else {name}" for name in names[1:_SHOWN]) + ", &hellip;" * (len(names) > _SHOWN)
        return f"<b>{names[0]}</b><small>{rest}</small>{remark(leaf)}"

    def branch(head: str, node: Node) -> str:
        body = f" &rarr; {ranking(node)}" if isinstance(node, Leaf) else chain(node)
        return f"<li><code>{_text(head)}</code>{body}</li>"

    def chain(node: Node) -> str:
        items: list[str] = []
        while not isinstance(node, Leaf):
            test = (
                f"{node.feature} <= {node.threshold}"
                if isinstance(node, Split)
                else f"{node.axis} in ({', '.join(node.values)})"
            )
            items.append(branch(f"{'elif' if items else 'if'} {test}", node.yes))
            node = node.no
        return f"<ul>{''.join(items)}{branch('else' if items else 'always', node)}</ul>"

    return chain(table.root)


def _text(text: object) -> str:
    return escape(visible(text))
