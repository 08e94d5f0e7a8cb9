"""A table as HTML, for notebooks and reports. Every name is escaped here."""

from collections.abc import Callable, Mapping
from html import escape

from autotune.table.nodes import INCUMBENT, Leaf, Node, Split

# How much of a ranking is shown.
SHOWN = 3


def visible(text: object) -> str:
    """Return text whose control characters can be seen, and cannot break a document."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in str(text)
    )


def facts_html(title: str, facts: Mapping[str, object]) -> str:
    """Return a heading over rows of a label and a value. Those whose value is None are left out."""
    rows = "".join(
        f'<tr><th>{_text(label)}</th><td style="text-align:left">{_text(value)}</td></tr>'
        for label, value in facts.items()
        if value is not None
    )
    return f"<p><b>{_text(title)}</b></p><table>{rows}</table>"


def tree_html(
    root: Node,
    has_incumbent: bool,
    mark: Callable[[str], str] = lambda name: "",
    remark: Callable[[Leaf], str] = lambda leaf: "",
) -> str:
    """Return nested lists. `mark` gives the HTML before a variant's name, and `remark` that after a leaf."""

    def ranking(leaf: Leaf) -> str:
        # The incumbent ends every ranking: what follows it is reached only where it cannot run.
        ends = has_incumbent and INCUMBENT in leaf.ranking
        names = [
            mark(name) + _text(name)
            for name in leaf.ranking[: leaf.ranking.index(INCUMBENT) if ends else None]
            if name is not INCUMBENT
        ] or ["<i>incumbent</i>" if has_incumbent else "<i>none</i>"]
        rest = "".join(f", else {name}" for name in names[1:SHOWN]) + ", &hellip;" * (len(names) > SHOWN)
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

    return chain(root)


def _text(text: object) -> str:
    return escape(visible(text))
