"""`{name}` in the words of a command. `{{name}}` stands for `{name}` itself, and other braces are plain."""

import re
from collections.abc import Mapping
from pathlib import Path

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|\{([A-Za-z_]\w*)\}")
_IN_BUILD = "{build}/"


def names_in(word: str) -> set[str]:
    return {name for _, name in _PLACEHOLDER.findall(word) if name}


def fill(word: str, values: Mapping[str, object]) -> str:
    """Replace the placeholders in one pass, so that a value is never read as a placeholder."""
    filled = _PLACEHOLDER.sub(lambda match: match[1] or _text(values[match[2]]), word)
    # Some builds keep their programs at the top, and most in bin.
    if word.startswith(_IN_BUILD) and not Path(filled).exists():
        in_bin = Path(str(values["build"]), "bin", fill(word.removeprefix(_IN_BUILD), values))
        return str(in_bin) if in_bin.exists() else filled
    return filled


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)
