"""Tables pasted from a pull request or a terminal: Markdown, and columns aligned by spaces."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from autotune.results.text.units import UNIT

_NUMBER = re.compile(rf"[+-]?\.?\d[\d.,]*(e[+-]?\d+)?\s*({UNIT}|%|x)?\s*((±|\+/?-).*)?", re.IGNORECASE)
_RULE = re.compile(r"[\s|:+=\u2500-\u257f-]*[=\u2500\u2501-][\s|:+=\u2500-\u257f-]*")
_MARKDOWN_RULE = re.compile(r"(?=.*(--|:-|-:|\|-\|))\|?(\s*:?-+:?\s*[|+])*\s*(:?-+:?)?\s*")
# Tables that tabulate, rich and their kin draw with lines are turned into Markdown.
_BOX = dict.fromkeys(range(0x2500, 0x2580), "|") | dict.fromkeys((0x2500, 0x2501, 0x2550), "-")
_GRID_RULE, _GRID = re.compile(r"\s*\+([-=:]+\+)+\s*"), str.maketrans("+=", "|-")
_LOG = re.compile(r"(\w+_\w+|Device \d+): ")
_INNER_SPACE = re.compile(rf" *(±|\+/-) *|(?<=\d) (?=(?:{UNIT})(?: |$))", re.IGNORECASE)
_TITLE = re.compile(r"[^\s(\[]*(?: ?[(\[].*?[)\]])+|\S+")
# A larger file was not pasted, and searching it for aligned columns would be slow.
_MOST_ALIGNED_CHARACTERS = 5_000_000


@dataclass
class Table:
    # The cells of each line, by its number. The first line is the header.
    lines: dict[int, list[str]]
    # A heading just above it, such as `master` for "**master:**".
    caption: str = ""
    # The number of a last line that was cut short.
    cut: int | None = None
    delimiter: str = "|"

    @property
    def header(self) -> list[str]:
        return next(iter(self.lines.values()))


def has_number(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(each.strip()) for each in cells)


@lru_cache(maxsize=1)
def pasted_tables(text: str) -> list[Table]:
    """Return the Markdown tables in the text, and those whose columns are aligned by spaces."""
    text = text.translate(_BOX) if any(each in text for each in "\u2502\u2503") else text
    is_markdown = "|" in text and re.search(r"--:? *\||\| *:?--|\| *:-|-: *\||--\+[-\n]", text)
    is_small = len(text) < _MOST_ALIGNED_CHARACTERS
    lines = text.split("\n") if is_markdown or is_small else []
    tables = [*(_markdown(lines) if is_markdown else ()), *(_aligned(lines) if is_small else ())]
    for table in tables:
        table.caption = _caption(lines, min(table.lines))
    return tables


def _markdown(lines: list[str]) -> list[Table]:
    lines = [line.translate(_GRID) if _GRID_RULE.fullmatch(line) else line for line in lines]
    barred = [(number, line.strip().lstrip("> ")) for number, line in enumerate(lines, 1) if "|" in line]
    # A backend's log may interrupt a table, and Vulkan's holds bars.
    barred = [(number, line) for number, line in barred if line.endswith("|") or not _LOG.match(line)]
    tables: list[Table] = []
    rule = ""
    for (number, line), (_, following) in zip(barred, [*barred[1:], (0, "")], strict=True):
        if _MARKDOWN_RULE.fullmatch(line):
            continue
        is_ruled = _MARKDOWN_RULE.fullmatch(following)
        rule = following if is_ruled else rule
        if rule.startswith("|") and line.count("|") == rule.count("|") and line.endswith("|"):
            # A log's unfinished line may stand before the row.
            line = line[line.index("|") :]
        cells = [_plain(each) for each in re.split(r"(?<!\\)\|", line.removeprefix("|").removesuffix("|"))]
        # Some programs draw a rule under every row, so a header is also known by its lack of numbers.
        if is_ruled and not (tables and _is_row(cells, tables[-1])):
            tables.append(Table({number: cells}))
        elif tables and (line.startswith("|") or len(cells) >= min(len(tables[-1].header), 3)):
            table = tables[-1]
            table.lines[number] = cells
            is_whole = line.endswith("|") or re.search(r"\d\s*±", cells[-1])
            table.cut = (
                number if lines[min(table.lines) - 1].rstrip().endswith("|") and not is_whole else None
            )
    return tables


def _is_row(cells: list[str], table: Table) -> bool:
    is_timed = has_number(cells[1:]) and not has_number(table.header[-1:])
    return len(cells) == len(table.header) and is_timed


def _plain(cell: str) -> str:
    return re.sub(r"\*\*|`|</?(b|strong|code)>", "", cell).strip().strip("*").replace("\\|", "|")


def _aligned(lines: list[str]) -> Iterator[Table]:
    at = 0
    while at < len(lines) - 1:
        header, first = lines[at], at + 1 + bool(_RULE.fullmatch(lines[at + 1]))
        at += 1
        if (
            first == len(lines)
            or re.search(r"[|:=\t;]|, |^\S*$", header)
            or not (shape := _shape(header, lines[first]))
        ):
            continue
        titles, split, skipped = shape
        table, at = Table({at: titles}, delimiter=" "), first
        while at < len(lines) and (cells := split(lines[at])[skipped:]):
            numbers = sum(has_number([each]) for each in cells)
            if numbers and (len(cells) == len(titles) or 2 * numbers > len(cells)):
                table.lines[at + 1] = cells
            elif not _RULE.fullmatch(lines[at]):
                break
            at += 1
        yield table


def _shape(header: str, row: str) -> tuple[list[str], Callable[[str], list[str]], int] | None:
    """Return the titles, the way to split a row and the number of index columns, if a table starts here."""
    for titles in (_wide_split(header), [each.strip() for each in _TITLE.findall(header)]):
        for split in (_wide_split, _narrow_split):
            cells = split(row)
            # pandas prints each row's number under no title.
            skipped = len(cells) - len(titles)
            fits = skipped == 0 or (skipped == 1 and cells[0].isdigit() and header.startswith(" "))
            if (
                fits
                and len(titles) > 1
                and has_number(cells)
                and not has_number(titles[:1])
                and not re.search("[:|]", row)
            ):
                return titles, split, skipped
    return None


def _wide_split(line: str) -> list[str]:
    return [each for each in re.split(r"\s{2,}", re.sub(r" *± *", " ± ", line).strip()) if each]


def _narrow_split(line: str) -> list[str]:
    return _INNER_SPACE.sub(lambda match: match[1] or "", line).split()


def _caption(lines: list[str], header: int) -> str:
    """Return the nearest short line above a header, skipping code fences and ggml's start-up log."""
    for line in reversed(lines[max(header - 20, 0) : header - 1]):
        text = re.sub(r"</?\w+>|[#*`>]", "", line).strip().removesuffix(":").strip()
        if line.lstrip().startswith("|") or text.startswith("build:"):
            break
        if text and not line.startswith("```") and not _RULE.fullmatch(line) and not _LOG.match(text):
            return text if len(text) <= 60 and ": " not in text else ""
    return ""
