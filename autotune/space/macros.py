"""Read a version from the macros that a header defines, without a compiler."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.expr import Version, evaluate, parse
from autotune.files import read_text

_COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)[ \t]*(.*)$", re.MULTILINE)
_WORD = re.compile(r"\w+")
_MAX_DEPTH = 8


def version_in(header: Path, macros: Sequence[str]) -> Version:
    """Return the header's version. `macros` are C expressions for the major, minor and patch numbers."""
    definitions = _definitions(read_text(header))
    try:
        return Version.parse(".".join(str(_number(each, definitions)) for each in macros))
    except AutotuneError as error:
        raise AutotuneError(f"{header}: {error}") from error


def _definitions(text: str) -> dict[str, set[str]]:
    """Return every value that each macro is given. Of the conditions, only `#if 0` is understood."""
    code = _COMMENT_OR_STRING.sub(lambda match: '""' if match[0][0] == '"' else " ", text.replace("\\\n", ""))
    found: dict[str, set[str]] = defaultdict(set)
    disabled: list[bool] = []
    for directive, rest in _DIRECTIVE.findall(code):
        if directive.startswith("if"):
            disabled.append(directive == "if" and rest.strip() == "0")
        elif directive.startswith(("el", "endif")):
            disabled[-1:] = [] if directive == "endif" else [False]
        elif directive == "define" and not any(disabled) and (match := re.match(r"(\w+)\s(.*)", rest + " ")):
            found[match[1]].add(match[2].strip())
    return found


def _number(macro: str, definitions: Mapping[str, set[str]]) -> int:
    def expand(text: str, depth: int) -> str:
        return _WORD.sub(lambda match: value_of(match[0], depth), text)

    def value_of(word: str, depth: int) -> str:
        if literal := re.fullmatch(r"(0x[0-9a-f]+|0[0-7]*|[1-9][0-9]{0,18})[ul]*", word.lower()):
            return str(int(literal[1], 8 if re.fullmatch("0[0-7]+", literal[1]) else 0))
        values = definitions.get(word, set())
        if len(values) != 1 or depth > _MAX_DEPTH:
            raise AutotuneError(f"{word} {'has no single value' if values else 'is not defined there'}.")
        return expand(next(iter(values)), depth + 1)

    expanded = expand(macro, 0)
    if not re.fullmatch(r"[\d\s()+*/%-]+", expanded):
        raise AutotuneError(f"{macro} is not a number.")
    return int(str(evaluate(parse(expanded.replace("/", "//"), macro), {})))
