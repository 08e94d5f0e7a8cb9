"""A function in ggml's idiom, which leaves anything unmeasured to ggml's existing rule."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from autotune.errors import AutotuneError, suggest
from autotune.export.c.names import category_values, identifier_stem, is_card, tools_in
from autotune.export.c.syntax import block, comment, distinct, enumeration, mentioned, string, variables, word
from autotune.export.c.toolchain import settled, version_macros
from autotune.export.c.tree import TYPES, branch, guarded_tree
from autotune.export.cards import CardTable, real_arch
from autotune.export.ggml.site import call_site, cc_test
from autotune.export.ggml.units import translation_units
from autotune.export.plugin import Option, assignments
from autotune.export.provenance import opening, sentences
from autotune.export.request import Request, axis_kinds, comparisons
from autotune.expr import TOOLCHAIN, Expr, outcomes
from autotune.expr.to_c import Scope, definitions
from autotune.results.ggml_types import main_type, tensor_type
from autotune.table import INCUMBENT, Leaf, Table
from autotune.table.rule import both, resolve

log = logging.getLogger(__name__)

_HELP, _PARSE = "what to return in place of an enum.", partial(assignments, "--returns", "mmq=true")
RETURNS = Option("--returns", "returns", _HELP, "VARIANT=C_EXPR", repeatable=True, parse=_PARSE)
_LOCALS = ("cc", "card", "fallback", "ggml_type", "T")


def render(request: Request) -> str:
    stem = f"ggml_tuned_{identifier_stem(request)}"
    tools, scope = tools_in(request.tables), _scope(request, stem)
    given = _given_returns(request)
    default = f"{stem}_DEFAULT".upper()
    enum = distinct({name: f"{stem}_{word(name)}".upper() for name in request.variants()}, [default])
    fallback = "fallback" if given else default

    bodies = {table.arch: _arch_body(table, scope, given or enum, fallback) for table in request.tables}
    body = _by_arch(request, bodies, fallback)
    used = mentioned(body)
    takes = {name: kind for name, kind in (("cc", "int"), ("card", "const char *")) if name in used}
    axes = {scope.spelling[axis.name]: _c_type(axis.name, scope) for axis in request.axes}
    takes |= {name: kind for name, kind in axes.items() if name in used}
    result = stem + "_variant" if not given else "bool" if set(given.values()) <= {"true", "false"} else "T"
    if given:
        takes["fallback"] = result
    listed = ", ".join(f"const {kind.removeprefix('const ')} {name}" for name, kind in takes.items())

    arithmetic = definitions("\n".join(body), scope.prefix)
    lines = [
        *comment(*opening(f"Kernel choice for {request.tables[0].space}")),
        *comment(f"{'`fallback`' if given else fallback} leaves the choice to the existing rule."),
        *call_site(stem, list(takes), {} if given else enum),
        *translation_units(request),
        "",
        *(["#include <cstring>", ""] if "strcmp" in used else []),
        *version_macros(tools, scope),
        *([] if given else enumeration(result, [fallback, *enum.values()])),
        *([*arithmetic, ""] if arithmetic else []),
        *(["template <typename T>"] if result == "T" else []),
        *block(f"static inline {result} {stem}({listed})", body),
    ]
    return "\n".join(lines) + "\n"


def _scope(request: Request, stem: str) -> Scope:
    values = category_values(request.tables)
    types = {axis for axis, names in values.items() if _holds_types(axis, names)}
    compared = [axes for axes, _ in comparisons(request.tables)]
    # A ggml_type cannot be compared with a string.
    while mixed := [axes for axes in compared if axes & types and axes - types]:
        types -= mixed[0]
    tools = tools_in(request.tables)
    versions = distinct({TOOLCHAIN + name: f"{stem}_{word(name)}_VERSION".upper() for name in tools})
    return Scope(
        kinds=axis_kinds(request.tables[0]) | dict.fromkeys(versions, "version"),
        spelling=variables([axis.name for axis in request.axes], _LOCALS) | versions,
        prefix=f"{stem}_",
        constant=lambda axis, value: f"GGML_TYPE_{value.upper()}" if axis in types else string(value),
        strings=frozenset(values.keys() - types),
    )


def _holds_types(axis: str, values: set[str]) -> bool:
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


def _c_type(axis: str, scope: Scope) -> str:
    return TYPES.get(scope.kinds[axis]) or ("const char *" if axis in scope.strings else "ggml_type")


def _given_returns(request: Request) -> dict[str, str]:
    """Return the C expressions that the space or --returns gives. The incumbent needs none."""
    names, typed = request.variants(), request.options.get("returns", {})
    for name in typed:
        if name not in names:
            raise AutotuneError(f"--returns: there is no variant {name!r}. {suggest(name, names)}")
    given = {each.name: each.returns for table in request.tables for each in table.variants if each.returns}
    given |= typed
    for name, text in given.items():
        if not text.strip() or not text.isprintable() or re.search(r"[;{}#\\]|//|/\*|\*/", text):
            raise AutotuneError(f"What {name} returns must be one C expression, not {text!r}.")
    rules = {outcomes(t.incumbent) if isinstance(t.incumbent, Expr) else None for t in request.tables}
    for name in names:
        if given and name not in given and rules != {frozenset([name])}:
            raise AutotuneError(f"Nothing says what to return for {name}. Add --returns {name}=C_EXPR.")
    return given


def _arch_body(table: Table, scope: Scope, returns: Mapping[str, str], fallback: str) -> list[str]:
    rule, existing = resolve(table), [f"return {fallback};"]

    def write(leaf: Leaf, here: Scope) -> list[str]:
        ranking = leaf.ranking
        if table.incumbent is not None and INCUMBENT in ranking:
            ranking = ranking[: ranking.index(INCUMBENT)]
        lines = existing
        for name in reversed([each for each in ranking if each is not INCUMBENT]):
            test = settled(both(rule.requires[name], rule.measured[name]), here)
            lines = branch(test, [f"return {returns.get(name, fallback)};"], lines)
        return lines

    features = variables(table.features, {*_LOCALS, *scope.spelling.values()})
    scope = replace(scope, spelling={**scope.spelling, **features})
    return guarded_tree(replace(table, outside="incumbent"), scope, write, existing)


def _by_arch(request: Request, bodies: Mapping[str, list[str]], fallback: str) -> list[str]:
    if untestable := [table for table in request.tables if not cc_test(real_arch(table))]:
        table = untestable[0]
        if len(request.tables) > 1:
            raise AutotuneError(f"ggml has no compute capability for the arch {table.arch}. Export it alone.")
        log.warning("ggml has no compute capability for the arch %s, so the function tests none.", table.arch)
        return [*comment(*sentences(table)), *bodies[table.arch]]
    lines = []
    for table in sorted(request.tables, key=lambda each: (real_arch(each), not isinstance(each, CardTable))):
        test = cc_test(real_arch(table)) + (f" && {is_card(table)}" if isinstance(table, CardTable) else "")
        lines += [*comment(*sentences(table)), *block(f"if ({test})", bodies[table.arch])]
    return [*lines, f"return {fallback};"]
