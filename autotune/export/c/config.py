"""The part of a C header that gives the chosen variant's parameters."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.export.c.arch import function, parameters
from autotune.export.c.names import Names
from autotune.export.c.syntax import block, comment, string, variables, word, wrapped
from autotune.export.request import Request
from autotune.export.variants import own_parameters, shared_parameters
from autotune.expr import INT_MAX

_TEXT = "const char *"


def config_section(request: Request, names: Names) -> list[str]:
    """Return a struct of the parameters and the functions that give one, or nothing if there are none."""
    shared, own = shared_parameters(request), own_parameters(request)
    rows = [*shared.values(), *own.values()]
    keys = dict.fromkeys(key for row in rows for key in row)
    types = {key: _c_type([row[key] for row in rows if key in row]) for key in keys}
    if not types:
        return []
    struct, taken = f"struct {names.prefix}parameters", set(names.constants.values())
    fields = variables([key if key.isidentifier() and key.isascii() else word(key) for key in types], taken)
    if len(fields) < len(types):
        fields = {key: f"p{at}_{word(key)}" for at, key in enumerate(types)}
    members = [
        f"{kind}{' ' * (kind != _TEXT)}{field};"
        for kind, field in zip(types.values(), fields.values(), strict=True)
    ]

    def initialiser(name: str, row: Mapping[str, Any]) -> list[str]:
        values = ", ".join(_literal(row.get(key), kind) for key, kind in types.items())
        return wrapped(f"{{{values}}}, // {names.variant(name)}")

    listed = [*shared.items(), *((name, row) for (_, name), row in own.items())]
    body = block(f"static const {struct} rows[] =", [e for each in listed for e in initialiser(*each)], "};")
    for at, (arch, name) in enumerate(own, len(shared)):
        test = f"arch == {names.constants['arch', arch]} && variant == {names.variant(name)}"
        body.append(f"if ({test}) return &rows[{at}];")
    body.append(
        f"return variant >= 0 && variant < {names.constant('VARIANT_COUNT')} ? &rows[variant] : NULL;"
    )

    axes = parameters(request.tables[0], names.scope(request.tables[0]))
    takes = {"arch": "int", **axes, "available": "const bool *"}
    chosen = f"return {names.prefix}variant_config(arch, {names.prefix}select({', '.join(takes)}));"
    return [
        *comment("A parameter that a variant lacks is 0 or NULL."),
        *block(struct, members, "};"),
        "",
        *function(
            f"const {struct} *",
            f"{names.prefix}variant_config",
            dict.fromkeys(("arch", "variant"), "int"),
            body,
        ),
        *comment("The chosen variant's parameters, or NULL if no variant applies."),
        *function(f"const {struct} *", f"{names.prefix}config", takes, wrapped(chosen)),
    ]


def _c_type(values: Sequence[Any]) -> str:
    if all(isinstance(each, bool) for each in values):
        return "bool"
    if all(isinstance(each, int) for each in values):
        return "int64_t" if max(map(abs, values)) <= INT_MAX else _TEXT
    return "double" if all(not isinstance(each, str) and math.isfinite(each) for each in values) else _TEXT


def _literal(value: Any, kind: str) -> str:
    if kind == _TEXT:
        return "NULL" if value is None else string(value if isinstance(value, str) else json.dumps(value))
    return json.dumps({"bool": bool, "int64_t": int, "double": float}[kind](value or 0))
