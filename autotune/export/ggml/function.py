"""A function in ggml's idiom, which leaves anything unmeasured to ggml's existing rule."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from autotune.errors import AutotuneError
from autotune.export.c.names import category_values, identifier_stem, is_card, tools_in
from autotune.export.c.syntax import block, comment, distinct, enumeration, mentioned, string, variables, word
from autotune.export.c.toolchain import version_macros
from autotune.export.c.tree import TYPES
from autotune.export.cards import CardTable, real_arch
from autotune.export.decisions import Known
from autotune.export.ggml.archs import cc_test
from autotune.export.ggml.choices import choices, features_of, kinds_of, with_named_cut
from autotune.export.ggml.returns import given_returns, holds_types
from autotune.export.ggml.site import call_site
from autotune.export.ggml.statements import Writer
from autotune.export.ggml.units import translation_units
from autotune.export.provenance import opening, sentences
from autotune.export.request import Request, axis_kinds, comparisons
from autotune.export.text import threshold_axis
from autotune.export.variants import trimmed
from autotune.expr import TOOLCHAIN
from autotune.expr.to_c import Scope, definitions
from autotune.table import Table

log = logging.getLogger(__name__)

_LOCALS = ("cc", "card", "fallback", "ggml_type", "T")


def render(request: Request) -> str:
    stem = f"ggml_tuned_{identifier_stem(request)}"
    given = given_returns(request.tables, request.options.get("returns", {}))
    request = trimmed(request)
    tools, scope = tools_in(request.tables), _scope(request, stem)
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
        *comment("--format ggml-inline writes the same choice as lines for ggml's own functions."),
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
    types = {axis for axis, names in values.items() if holds_types(axis, names)}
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


def _c_type(axis: str, scope: Scope) -> str:
    return TYPES.get(scope.kinds[axis]) or ("const char *" if axis in scope.strings else "ggml_type")


def _arch_body(table: Table, scope: Scope, returns: Mapping[str, str], fallback: str) -> list[str]:
    # A tree says nothing of sizes beyond the measured ones, but thresholds are meant to extend to them.
    table = with_named_cut(table if threshold_axis(table) else replace(table, outside="incumbent"))
    known, features = Known({**kinds_of(table), **scope.kinds}), features_of(table)
    decision = known.mapped(
        choices(table, known, {}),
        lambda each, _: fallback if each.is_kept else returns.get(each.variant, fallback),
    )
    spelling = {**scope.spelling, **variables(features, {*_LOCALS, *scope.spelling.values()})}
    return Writer(replace(scope, kinds=known.kinds, spelling=spelling), features).statements(decision, known)


def _by_arch(request: Request, bodies: Mapping[str, list[str]], fallback: str) -> list[str]:
    if untestable := [table for table in request.tables if not cc_test(real_arch(table))]:
        table = untestable[0]
        if len(request.tables) > 1:
            raise AutotuneError(f"ggml has no compute capability for the arch {table.arch}. Export it alone.")
        log.warning("ggml has no compute capability for the arch %s, so the function tests none.", table.arch)
        return [*comment(*sentences(table)), *bodies[table.arch]]
    # A card's own table is tested before its arch's. An arch that borrows a table shares the lender's `if`,
    # unless its facts change the body. Measured archs never share, so refitting one leaves the others alone.
    sharing: dict[tuple[str, ...], list[Table]] = {}
    for table in sorted(request.tables, key=lambda each: not isinstance(each, CardTable)):
        owner = table.provenance.get("lent_by", table.arch)
        sharing.setdefault((owner, *bodies[table.arch]), []).append(table)
    lines = []
    for first, *others in sharing.values():
        test = " || ".join(cc_test(real_arch(each)) for each in (first, *others))
        lines += comment(*(sentence for each in (first, *others) for sentence in sentences(each)))
        lines += block(
            f"if ({test}{f' && {is_card(first)}' if isinstance(first, CardTable) else ''})",
            bodies[first.arch],
        )
    return [*lines, f"return {fallback};"]
