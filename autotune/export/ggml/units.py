"""A variant that is a compiler flag cannot be chosen at run time until its types are compiled apart."""

from collections.abc import Iterator

from autotune.errors import AutotuneError, suggest
from autotune.export.c.syntax import comment
from autotune.export.plugin import Option
from autotune.export.request import Request
from autotune.expr import fold
from autotune.results.ggml_types import tensor_type
from autotune.table import INCUMBENT, Leaf, Node, Split, Table
from autotune.table.rule import ALWAYS, both, resolve

_HELP = "list the types to compile apart for it. Default: wave64."
BUILD_FLAG = Option("--build-flag", "build_flags", _HELP, "VARIANT", repeatable=True)


def translation_units(request: Request) -> list[str]:
    """Return a comment that lists, for each such variant and arch, the types that use it."""
    names, flags, lines = request.variants(), request.options.get("build_flags", ()), []
    for name in flags:
        if name not in names:
            raise AutotuneError(f"--build-flag: there is no variant {name!r}. {suggest(name, names)}")
    for name in (each for each in names if each in flags or "wave64" in each.lower()):
        flag = " (-mwavefrontsize64)" if "wave64" in name.lower() else ""
        for table in request.tables:
            if axis := next((a for a in table.axes if a.values and any(map(tensor_type, a.values))), None):
                chosen = {
                    each: set(_choices(table, table.root, axis.name, each)) for each in axis.values or ()
                }
                always = [f"GGML_TYPE_{each.upper()}" for each, found in chosen.items() if found == {name}]
                partly = [f"GGML_TYPE_{each.upper()}" for each, found in chosen.items() if found > {name}]
                lines += comment(
                    "",
                    f"{name} is a build flag{flag}, which holds for a whole translation unit. On {table.arch}"
                    f", move these types to one of their own: {', '.join(always) or 'none'}.",
                )
                if partly:
                    lines += comment(
                        f"Compile these both ways, as it wins for some sizes: {', '.join(partly)}."
                    )
    return lines


def _choices(table: Table, node: Node, axis: str, value: str) -> Iterator[str | None]:
    """Yield what the tree may choose for one value of a category."""
    if isinstance(node, Leaf):
        rule = resolve(table)
        for name in node.ranking:
            if name is not INCUMBENT:
                condition = fold(both(rule.requires[name], rule.measured[name]), {axis: value})
                if condition.text != "False":
                    yield name
                if condition == ALWAYS:
                    return
            elif table.incumbent is not None:
                break
        yield INCUMBENT
    elif isinstance(node, Split) or node.axis != axis:
        yield from _choices(table, node.yes, axis, value)
        yield from _choices(table, node.no, axis, value)
    else:
        yield from _choices(table, node.yes if value in node.values else node.no, axis, value)
