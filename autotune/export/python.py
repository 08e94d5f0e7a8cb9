"""A Python module with no imports."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from autotune.export.c.syntax import distinct, word
from autotune.export.plugin import Exporter
from autotune.export.provenance import opening, sentences
from autotune.export.request import Request, axis_kinds, candidates, measured_bounds, other_archs
from autotune.export.text import features_read, oblique_features
from autotune.export.variants import KEEP, own_parameters, shared_parameters, trimmed
from autotune.expr import TOOLCHAIN, Expr, Kind, check, fold, parse
from autotune.expr.to_python import FUNCTIONS, ToPython, triple
from autotune.table import INCUMBENT, Leaf, Node, Split, Table
from autotune.table.display import visible
from autotune.table.rule import ALWAYS, Rule, both, resolve

_TAKEN = {"arch", "available", "toolchain", "versions", "name", "candidates", "abs", "float", "max", "min"}
_TAKEN |= {"ARCHS", "VARIANTS", "CONFIGS", "select", "ranking", "config", "list", "next"}

_ENTRY_POINTS = '''
def ranking(arch, {axes}*, available=None, toolchain=None):
    """The variants that may run this problem, best first. Arguments as for `select`."""
    return list({{name: None for name in _admitted(arch, {axes}available, toolchain)}})


def select(arch, {axes}*, available=None, toolchain=None):
    """The best variant for this problem, or None if none applies.

    `available` holds the names of the variants that you have, by default all. `toolchain` overrides the
    versions that were measured, as in {{"rocm": (6, 4, 1)}}; None is a version that could not be read.
    """
    return next(_admitted(arch, {axes}available, toolchain), None)


def config(arch, {axes}*, available=None, toolchain=None):
    """The parameters of the variant that `select` gives, as a new dict, or None if none applies."""
    name = next(_admitted(arch, {axes}available, toolchain), None)
    return None if name is None else {{**{parameters}}}


def arch_from_card(arch, card):
    """What to pass as `arch` on the card of this name, which may have a table of its own."""
    own = f"{{arch.partition(':')[0]}}/{{card}}"
    return own if own in _TABLES else arch


def _admitted(arch, {axes}available, toolchain):
    candidates, versions = _TABLES.get(arch.partition(":")[0] if arch not in _TABLES else arch, _OTHER)
    for name in candidates({axes}{{**versions, **(toolchain or {{}})}}):
        if available is None or name in available:
            yield name
'''


def render(request: Request) -> str:
    tables = (*request.tables, other_archs(request.tables))
    stems = distinct({table.arch: f"_on_{word(table.arch)}" for table in request.tables}) | {"": "_elsewhere"}
    axes = _variables([axis.name for axis in request.axes], set())
    parts, entries = [], {}
    for table in tables:
        versions = {name: triple(tool.version) for name, tool in resolve(table).toolchain.items()}
        entries[table.arch] = f"({stems[table.arch]}, {versions!r})"
        notes = sentences(table) if table.arch else ["Any other arch: unmeasured."]
        heading = "".join(f"# {visible(each)}\n" for each in notes)
        for depth, rule in enumerate(resolve(table).chain()):
            name, earlier = (stems[table.arch] + (f"_earlier{at}" if at else "") for at in (depth, depth + 1))
            parts.append(heading * (depth == 0) + "\n".join(_function(rule, name, earlier, axes, request)))
    code = "\n".join(parts)
    about = " ".join(opening(f"Kernel dispatch for {request.tables[0].space}"))
    own, parameters = own_parameters(request), "CONFIGS[name]"
    if own:
        parts.append(f"# The parameters that differ on one arch.\n_OWN_CONFIGS = {_dictionary(own)}")
        parameters = (
            f'_OWN_CONFIGS.get((arch if arch in _TABLES else arch.partition(":")[0], name), {parameters})'
        )
    parts = [
        f'"""{ascii(about)[1:-1].replace(chr(34), chr(39))}"""\n\n'
        f"ARCHS = {tuple(table.arch for table in request.tables)!r}\n"
        f"CONFIGS = {_dictionary(shared_parameters(request))}\nVARIANTS = tuple(CONFIGS)",
        _ENTRY_POINTS.format(
            axes="".join(f"{each}, " for each in axes.values()), parameters=parameters
        ).strip(),
        *parts,
        *_definitions(code),
        "_TABLES = {\n"
        + "".join(f"    {table.arch!r}: {entries[table.arch]},\n" for table in request.tables)
        + f"}}\n_OTHER = {entries['']}",
    ]
    return "\n\n\n".join(parts) + "\n"


def _dictionary(parameters: Mapping[Any, Mapping[str, Any]]) -> str:
    return "{\n" + "".join(f"    {key!r}: {dict(each)!r},\n" for key, each in parameters.items()) + "}"


def _source(expr: Expr, kinds: Mapping[str, Kind], spelling: Mapping[str, str]) -> str:
    return ToPython(kinds, spelling).source(expr.tree)


def _definitions(code: str) -> list[str]:
    """Return the functions that `code` calls, and those that they call."""
    found: list[str] = []
    for name, function in reversed(list(FUNCTIONS.items())):
        if re.search(rf"\b{name}\(", "\n".join([code, *found])):
            found.insert(0, inspect.getsource(function).strip())
    return found


def _variables(names: list[str], taken: set[str]) -> dict[str, str]:
    wishes = {name: f"x{name}" if name.startswith("_") else name for name in names}
    return distinct({name: f"{wish}_" if wish in _TAKEN else wish for name, wish in wishes.items()}, taken)


def _function(rule: Rule, name: str, earlier: str, axes: Mapping[str, str], request: Request) -> list[str]:
    """Return the source of a generator of the rule's admissible variants, best first, with repeats."""
    table, arguments = rule.table, ", ".join([*axes.values(), "versions"])
    kinds = axis_kinds(request.tables[0]) | table.input_kinds()
    kinds |= {TOOLCHAIN + tool: "version" for tool in rule.toolchain}
    spelling = {**axes, **{TOOLCHAIN + tool: f"versions[{tool!r}]" for tool in rule.toolchain}}

    def known(expr: Expr) -> list[str]:
        return [f"{spelling[each]} is not None" for each in sorted(expr.names) if each.startswith(TOOLCHAIN)]

    def holds(expr: Expr) -> str:
        text = _source(expr, kinds, spelling)
        return " and ".join([*known(expr), f"({text})"]) if known(expr) else text

    def refusals(conditions: Mapping[str, Expr], depth: int) -> list[str]:
        return [
            " " * 4 * depth + line
            for variant, each in conditions.items()
            for line in (f"if name == {variant!r} and not ({holds(each)}):", "    continue")
            * (each != ALWAYS)
        ]

    body = ["for name in candidates:"]
    if isinstance(rule.incumbent, Rule):
        body += ["    if name is None:", f"        yield from {earlier}({arguments})", "        continue"]
        body += refusals({each: both(rule.requires[each], rule.measured[each]) for each in rule.requires}, 1)
    else:
        body += refusals(rule.measured, 1)
        if rule.incumbent is not None:
            body += ["    if name is None:"]
            for test in known(rule.incumbent):
                body += [f"        if {test.replace(' not', '')}:", "            continue"]
            body += [f"        name = {_source(rule.incumbent, kinds, spelling)}"]
        body += refusals(rule.requires, 1)
    body += ["    yield name"]

    spelling |= _variables(list(table.features), set(axes.values()))
    read, oblique, features = features_read(table), oblique_features(table), []
    for feature, expr in table.features.items():
        kinds[feature] = check(expr, kinds)
        if feature in read and feature not in oblique:
            features.append(f"{spelling[feature]} = {_source(fold(expr, table.facts), kinds, spelling)}")

    def split_test(split: Split) -> str:
        # An oblique feature is computed in its test, so that only that path pays for it.
        condition = parse(f"{split.feature} <= {split.threshold!r}")
        return _source(fold(condition, {**table.facts, **oblique}), kinds, spelling)

    tree = _tree(table, table.root, split_test, spelling)
    if bounds := measured_bounds(table):
        outside = f"not ({' and '.join(f'{axes[axis]} {test}' for axis, test in bounds)})"
        tree = _either(outside, _tree(table, Leaf((INCUMBENT, *table.overall)), split_test, spelling), tree)
    note = ["# None stands for the incumbent."] * (table.incumbent is not None)
    return [f"def {name}({arguments}):", *(f"    {line}" for line in (*features, *note, *tree, *body))]


def _tree(table: Table, node: Node, test: Callable[[Split], str], spelling: Mapping[str, str]) -> list[str]:
    if isinstance(node, Leaf):
        return [f"candidates = {candidates(table, node)!r}"]
    text = test(node) if isinstance(node, Split) else f"{spelling[node.axis]} in {node.values!r}"
    return _either(text, *(_tree(table, each, test, spelling) for each in (node.yes, node.no)))


def _either(test: str, yes: list[str], no: list[str]) -> list[str]:
    rest = [f"el{no[0]}", *no[1:]] if no[0].startswith("if ") else ["else:", *(f"    {line}" for line in no)]
    return [f"if {test}:", *(f"    {line}" for line in yes), *rest]


PLUGINS = (
    Exporter("python", "a module with no imports", ".py", lambda each: render(trimmed(each)), (KEEP,)),
)
