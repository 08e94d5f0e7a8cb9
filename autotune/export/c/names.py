"""The identifiers that the archs of one C header share."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autotune.errors import AutotuneError
from autotune.export.c.syntax import distinct, string, variables, word
from autotune.export.c.toolchain import tools_read
from autotune.export.cards import CardTable
from autotune.export.plugin import Option
from autotune.export.request import Request, axis_kinds, comparisons, expressions
from autotune.expr import TOOLCHAIN
from autotune.expr.to_c import FUNCTION_NAMES, Scope
from autotune.table import SubsetSplit, Table, Tool
from autotune.table.rule import resolve

NAME = Option("--name", "name", "the name in identifiers. Default: the space's.")
# The local variables of the generated functions.
_LOCALS = ("arch", "available", "entry", "variant")
# A category's enum cannot have the name of one of these.
_OWN_TAGS = ("arch", "variant", "parameters")


@dataclass(frozen=True)
class Names:
    """Constants by (what, name), where `what` is "variant", "arch", "version" or a category's enum."""

    prefix: str
    constants: Mapping[tuple[str, str], str]
    # The enum of each category axis. Categories that are compared with each other share one.
    enums: Mapping[str, str]
    # The part of a function's name that stands for each arch.
    archs: Mapping[str, str]
    tools: Mapping[str, Tool]

    def constant(self, suffix: str) -> str:
        return f"{self.prefix.upper()}{suffix}"

    def variant(self, name: str) -> str:
        return self.constants["variant", name]

    def members(self, what: str) -> dict[str, str]:
        return {name: constant for (of, name), constant in sorted(self.constants.items()) if of == what}

    def scope(self, table: Table, features: Sequence[str] = ()) -> Scope:
        """Return the scope of a function that takes the table's axes and declares these features."""
        taken = {*_LOCALS, *self.constants.values(), *(self.prefix + each for each in FUNCTION_NAMES)}
        spelling = variables([axis.name for axis in table.axes], taken)
        spelling |= variables(features, {*taken, *spelling.values()})
        versions = {TOOLCHAIN + name: self.constants["version", name] for name in self.tools}
        return Scope(
            kinds=axis_kinds(table) | dict.fromkeys(versions, "version"),
            spelling=spelling | versions,
            prefix=self.prefix,
            constant=lambda axis, value: self.constants[f"enum {self.enums[axis]}", value],
        )


def identifier_stem(request: Request) -> str:
    """Return the word that starts every generated identifier, in lower case."""
    name = request.options.get("name", re.sub(r"^(?=\d)", "x", word(request.tables[0].space)))
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise AutotuneError(f"--name must be a letter followed by letters, digits or _, not {name!r}.")
    return name.lower()


def is_card(table: CardTable) -> str:
    """Return the C condition that the variable `card` names the table's card."""
    return f"card != NULL && strcmp(card, {string(table.card)}) == 0"


def name_everything(request: Request) -> Names:
    prefix = f"{identifier_stem(request)}_"
    upper = prefix.upper()
    values = category_values(request.tables)
    group = {axis: {axis} for axis in values}
    for axes, _ in comparisons(request.tables):
        joined = set().union(*(group[axis] for axis in axes))
        group |= dict.fromkeys(joined, joined)
    leaders = distinct({min(each): word(min(each)).lower() for each in group.values()}, _OWN_TAGS)
    enums = {axis: leaders[min(members)] for axis, members in group.items()}

    tools = tools_in(request.tables)
    wanted = {("variant", name): upper + word(name).upper() for name in request.variants()}
    wanted |= {("arch", table.arch): f"{upper}ARCH_{word(table.arch).upper()}" for table in request.tables}
    wanted |= {("version", name): f"{upper}{word(name).upper()}_VERSION" for name in tools}
    for axis, enum in enums.items():
        wanted |= {(f"enum {enum}", each): f"{upper}{enum}_{word(each)}".upper() for each in values[axis]}
    fixed = ["NONE", "INCUMBENT", "VARIANT_COUNT", "VERSION", "ARCH_OTHER"]
    fixed += [f"{enum.upper()}_OTHER" for enum in enums.values()]
    archs = distinct({table.arch: word(table.arch).lower() for table in request.tables}, ["other"])
    constants = distinct(wanted, [upper + each for each in fixed])
    return Names(prefix, constants, enums, archs | {"": "other"}, tools)


def category_values(tables: Sequence[Table]) -> dict[str, set[str]]:
    """Return the values that the tables list, split on or compare with, for each category."""
    values: dict[str, set[str]] = {axis.name: set() for axis in tables[0].axes if axis.kind == "category"}
    for table in (rule.table for each in tables for rule in resolve(each).chain()):
        for axis in table.axes:
            if axis.values:
                values[axis.name].update(axis.values)
        for node in table.nodes():
            if isinstance(node, SubsetSplit):
                values[node.axis].update(node.values)
    for axes, constants in comparisons(tables):
        for name in axes:
            values[name] |= constants
    return values


def tools_in(tables: Sequence[Table]) -> dict[str, Tool]:
    """Return the tools whose versions some condition reads, each as the first table defines it."""
    tools: dict[str, Tool] = {}
    for table in tables:
        defined = resolve(table).toolchain
        read = {name.removeprefix(TOOLCHAIN) for expr in expressions(table) for name in tools_read(expr)}
        tools |= {name: defined[name] for name in read if name not in tools}
    return tools
