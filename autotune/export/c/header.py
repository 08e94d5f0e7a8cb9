"""A C99 header that is also C++ and needs only the standard library."""

import zlib

from autotune.export.c.arch import arch_section, function, parameters
from autotune.export.c.config import config_section
from autotune.export.c.names import Names, is_card, name_everything
from autotune.export.c.syntax import block, comment, enumeration, indent, string, wrapped
from autotune.export.c.toolchain import version_macros
from autotune.export.cards import CardTable, real_arch
from autotune.export.provenance import opening, sentences
from autotune.export.request import Request, other_archs
from autotune.export.variants import trimmed
from autotune.expr.to_c import definitions


def render(request: Request) -> str:
    request = trimmed(request)
    names, other = name_everything(request), other_archs(request.tables)
    sections = []
    for table in request.tables:
        sections += [*comment(f"---- {table.arch} ----", *sentences(table)), "", *arch_section(table, names)]
    sections += [*comment("---- Any other arch: unmeasured ----"), "", *arch_section(other, names)]
    arithmetic = definitions("\n".join(sections), names.prefix)
    if arithmetic:
        arithmetic = [
            *comment("Integers saturate at 64 bits, division floors, and x / 0 is 0."),
            *arithmetic,
            "",
        ]
    # Two different headers under one name must fail to compile, so they get different guards.
    shape = repr([(axis.name, axis.kind) for axis in request.axes] + request.variants())
    guard = names.constant(f"DISPATCH_{zlib.crc32(shape.encode(errors='replace')):08X}_H")
    lines = [
        *_opening(request, names),
        f"#ifndef {guard}",
        f"#define {guard}",
        "",
        *(f"#include <{each}.h>" for each in ("stdbool", "stdint", "string")),
        "",
        *_enums(names),
        *version_macros(names.tools, names.scope(other)),
        *arithmetic,
        *sections,
        *comment("---- The entry point ----"),
        "",
        *_from_card(request, names),
        *_select(request, names),
        *config_section(request, names),
        f"#endif // {guard}",
    ]
    return "\n".join(lines) + "\n"


def _opening(request: Request, names: Names) -> list[str]:
    prefix, arguments = names.prefix, ", ".join(parameters(request.tables[0], names.scope(request.tables[0])))
    return [
        *comment(*opening(f"Kernel dispatch for {request.tables[0].space}"), ""),
        f"//     const int arch = {prefix}arch_from_card(name, card); // once; the card's name may be NULL",
        f"//     const int variant = {prefix}select(arch, {arguments}{arguments and ', '}NULL);",
        *comment(
            "",
            f"The last argument is NULL if you have every variant, or else {names.constant('VARIANT_COUNT')} "
            f"flags that say which you have. {names.constant('NONE')} means that none of them applies.",
        ),
        "",
    ]


def _enums(names: Names) -> list[str]:
    prefix, variants = names.prefix, names.members("variant")
    incumbent = f"{names.constant('INCUMBENT')} = -2 /* in a ranking: what the incumbent chooses */"
    members = [incumbent, f"{names.constant('NONE')} = -1", *variants.values()]
    cases = [f"case {constant}: return {string(name)};" for name, constant in variants.items()]
    switch = block("switch (variant)", [*cases, "default: return NULL;"])
    lines = enumeration(f"{prefix}variant", [*members, names.constant("VARIANT_COUNT")])
    lines += function("const char *", f"{prefix}variant_name", {"variant": "int"}, switch)
    for enum in ("arch", *dict.fromkeys(names.enums.values())):
        values = names.members("arch" if enum == "arch" else f"enum {enum}")
        other = names.constant(f"{enum.upper()}_OTHER")
        tests = [f"if ({_is_named(enum, name)}) return {constant};" for name, constant in values.items()]
        sharing = [axis for axis, each in names.enums.items() if each == enum]
        if len(sharing) > 1:
            lines += comment(
                f"For {' and '.join(sharing)}. Give each unlisted value its own negative number."
            )
        lines += enumeration(prefix + enum, [f"{other} = -1", *values.values()])
        tests.append(f"return {other};")
        lines += function("int", f"{prefix}{enum}_from_name", {"name": "const char *"}, tests)
    return lines


def _is_named(enum: str, name: str) -> str:
    test = f"strcmp(name, {string(name)}) == 0"
    if enum == "arch" and name.startswith("gfx") and name.isascii():
        # HIP adds features to the name, as in gfx942:sramecc+:xnack-.
        test += f" || strncmp(name, {string(name + ':')}, {len(name) + 1}) == 0"
    return test


def _from_card(request: Request, names: Names) -> list[str]:
    body, constants = [f"const int arch = {names.prefix}arch_from_name(name);"], names.members("arch")
    for each in (table for table in request.tables if isinstance(table, CardTable)):
        body += [
            f"if (arch == {constants[real_arch(each)]} && {is_card(each)}) return {constants[each.arch]};"
        ]
    takes = dict.fromkeys(("name", "card"), "const char *")
    return function("int", f"{names.prefix}arch_from_card", takes, [*body, "return arch;"])


def _select(request: Request, names: Names) -> list[str]:
    axes, cases = parameters(request.tables[0], names.scope(request.tables[0])), []
    labels = {table.arch: f"case {names.constants['arch', table.arch]}:" for table in request.tables}
    for arch, label in (labels | {"": "default:"}).items():
        call = f"{names.prefix}select_{names.archs[arch]}({', '.join([*axes, 'available'])})"
        cases += [label, *indent(wrapped(f"return {call};"))]
    takes = {"arch": "int", **axes, "available": "const bool *"}
    return function("int", f"{names.prefix}select", takes, block("switch (arch)", cases))
