"""Writing Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from autotune.table.display import visible


def escaped(value: object) -> str:
    """Return the value escaped for Markdown. An underscore inside a word needs no escape."""
    text = re.sub(r"[\\`*\[\]|~#$@!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", visible(value))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def fenced(text: str, language: str = "text") -> str:
    """Return a code block whose fence is longer than any run of backticks in the text."""
    fence = "`" * max([3, *(len(each) + 1 for each in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def markdown_table(titles: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> str:
    """Return a table with every cell escaped. The columns after the first `text_columns` align right."""
    rule = ["---" if at < text_columns else "--:" for at in range(len(titles))]
    lines = [map(escaped, titles), rule, *(map(escaped, row) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
