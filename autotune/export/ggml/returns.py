"""How variants and types are spelt in ggml's C."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from autotune.errors import AutotuneError, suggest
from autotune.export.plugin import Option, assignments
from autotune.export.request import Request
from autotune.expr import Expr, outcomes
from autotune.results.ggml_types import main_type, tensor_type
from autotune.table import Table

_HELP, _PARSE = "what to return for a variant.", partial(assignments, "--returns", "mmq=true")
RETURNS = Option("--returns", "returns", _HELP, "VARIANT=C_EXPR", repeatable=True, parse=_PARSE)


def holds_types(axis: str, values: set[str]) -> bool:
    """Return whether a category's values are tensor types, which have constants in ggml."""
    odd = sorted(each for each in values if not tensor_type(each))
    if mix := next(filter(main_type, odd), None):
        raise AutotuneError(
            f"The axis {axis} holds {mix}, which is a model's file type and no GGML_TYPE. Write its main "
            f"tensor type, {main_type(mix)}, in the data and fit again."
        )
    if len({each.upper() for each in values}) < len(values):
        return False
    # A type that is newer than our list still follows the same naming pattern.
    return len(odd) < len(values) and all(re.fullmatch(r"[a-z]+\d\w*", each, re.I | re.A) for each in odd)


def given_returns(tables: Sequence[Table], typed: Mapping[str, str]) -> dict[str, str]:
    """Return the C expressions that the space or --returns gives. The incumbent needs none."""
    names = Request(tuple(tables)).variants()
    for name in typed:
        if name not in names:
            raise AutotuneError(f"--returns: there is no variant {name!r}. {suggest(name, names)}")
    given = {each.name: each.returns for table in tables for each in table.variants if each.returns}
    given |= typed
    for name, text in given.items():
        if not text.strip() or not text.isprintable() or re.search(r"[;{}#\\]|//|/\*|\*/", text):
            raise AutotuneError(f"What {name} returns must be one C expression, not {text!r}.")
    rules = {outcomes(t.incumbent) if isinstance(t.incumbent, Expr) else None for t in tables}
    for name in names:
        if given and name not in given and rules != {frozenset([name])}:
            raise AutotuneError(f"Nothing says what to return for {name}. Add --returns {name}=C_EXPR.")
    return given
