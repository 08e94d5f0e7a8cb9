"""Users' names and text, made safe as C identifiers, strings and comments."""

import re
import textwrap
import zlib
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

from autotune.table.display import visible

Key = TypeVar("Key", bound=Hashable)

# The width of a line before it is indented.
_ROOM = 104
# The keywords of C and C++, and what compilers and the headers that we include define.
RESERVED = frozenset(
    re.findall(
        r"\w+",
        """alignas alignof and_eq asm auto bitand bitor bool case catch char char8_t char16_t char32_t
        co_await co_return co_yield compl concept const const_cast consteval constexpr constinit decltype
        default delete do double dynamic_cast enum explicit export extern false float friend goto inline
        int long mutable namespace new noexcept not_eq nullptr operator or_eq private protected public
        register reinterpret_cast requires restrict short signed sizeof static static_assert static_cast
        struct switch template this thread_local throw true typedef typeid typename typeof typeof_unqual
        union unsigned using virtual void volatile wchar_t xor xor_eq errno i386 int64_t linux size_t
        stderr stdin stdout strcmp uint64_t unix EOF I INT64_MIN NULL""",
    )
)


def word(text: str) -> str:
    """Return the part of an identifier that stands for `text`."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_") or "x"


def distinct(wanted: Mapping[Key, str], taken: Collection[str] = ()) -> dict[Key, str]:
    """Return the wanted identifiers. One that clashes gets a checksum, which depends on no other name."""
    counts = Counter([*taken, *wanted.values()])
    return {
        key: first if counts[first] == 1 else f"{first}_{zlib.crc32(ascii(key).encode()):08X}"
        for key, first in wanted.items()
    }


def variables(names: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """Return variables for axes and features, which keep their names wherever C allows."""
    wanted = {}
    for name in names:
        first = word(name) if name.startswith("_") or "__" in name else name
        wanted[name] = (
            f"x{first}" if first[0].isdigit() else f"{first}_" if first in {*RESERVED, *taken} else first
        )
    return distinct(wanted)


def string(text: str) -> str:
    """Return a string literal. Octal escapes keep it ASCII and free of trigraphs."""
    plain = (chr(byte) for byte in text.encode(errors="replace"))
    return '"' + "".join(c if " " <= c <= "~" and c not in '"\\?' else f"\\{ord(c):03o}" for c in plain) + '"'


def comment(*paragraphs: str) -> list[str]:
    """Return line comments that no text can end, continue or nest in."""
    lines = []
    for paragraph in paragraphs:
        safe = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", visible(paragraph))
        for line in textwrap.wrap(safe, _ROOM, break_long_words=False, break_on_hyphens=False) or [""]:
            lines.append(f"// {line}".rstrip() + "." * line.endswith("\\"))
    return lines


def indent(lines: Iterable[str]) -> list[str]:
    return [line if not line or line.startswith("#") else f"    {line}" for line in lines]


def block(head: str, body: Iterable[str], tail: str = "}") -> list[str]:
    return [*wrapped(f"{head} {{"), *indent(body), tail]


def enumeration(name: str, members: Iterable[str]) -> list[str]:
    return [*block(f"enum {name}", [f"{each}," for each in members], "};"), ""]


def wrapped(statement: str) -> list[str]:
    """Return a long statement as lines, broken after its outermost commas and operators."""
    if len(statement) <= _ROOM or '"' in statement:
        return [statement]
    first, *rest = _pieces(statement)
    lines = [first]
    for piece in rest:
        if len(lines[-1]) + len(piece) >= _ROOM:
            lines.append(" " * 7)
        lines[-1] += f" {piece}"
    return lines


def _pieces(text: str) -> list[str]:
    depths = {
        gap.start(): text.count("(", 0, gap.start()) - text.count(")", 0, gap.start())
        for gap in re.finditer(r"(?:(?<=[,;?:])|(?<=&&)|(?<=\|\|)) ", text)
    }
    if len(text) <= _ROOM - 8 or not depths:
        return [text]
    outermost = min(depths.values())
    cuts = [-1, *(at for at, depth in depths.items() if depth == outermost), len(text)]
    return [piece for start, end in pairwise(cuts) for piece in _pieces(text[start + 1 : end])]


def mentioned(lines: Sequence[str]) -> set[str]:
    """Return the identifiers in some code, outside its strings and comments."""
    return set(re.findall(r"\b[A-Za-z_]\w*", re.sub(r'"[^"\n]*"|//.*', "", "\n".join(lines))))
