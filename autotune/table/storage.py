"""Tables as versioned JSON. docs/tables.md describes the format."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from autotune.arguments import checked
from autotune.errors import AutotuneError
from autotune.expr import Expr, Version, parse
from autotune.files import check_writable, read_text, write_atomically
from autotune.table.model import MAX_DEPTH, Axis, Table, Tool, Variant, expressions_besides_features
from autotune.table.nodes import Leaf, Node, Split, SubsetSplit
from autotune.table.validation import validate

FORMAT = "autotune-table"
FORMAT_VERSION = 2


@checked
def save_table(table: Table, path: str | PathLike[str]) -> None:
    """Write `table` atomically. Equal tables give equal bytes."""
    check_replaceable(Path(path))
    write_atomically(Path(path), to_json(table))


def check_replaceable(path: Path) -> None:
    """Refuse to write a table where it cannot be written, or over one of a newer format."""
    check_writable(path)
    try:
        old = json.loads(read_text(path)) if path.is_file() else {}
        is_newer = old["format"] == FORMAT and old["version"] > FORMAT_VERSION
    except (AutotuneError, KeyError, RecursionError, TypeError, ValueError):
        return
    if is_newer:
        raise AutotuneError(
            f"{path}: a newer release wrote this table, so it is left as it is. Upgrade dispatch-autotune, "
            "or delete it."
        )


@checked
def load_table(path: str | PathLike[str]) -> Table:
    """Read and validate a table."""
    text = read_text(Path(path))
    try:
        return from_json(text)
    except AutotuneError as error:
        raise AutotuneError(f"{path}: {error}") from error


def to_json(table: Table) -> str:
    validate(table)
    return json.dumps(_encode(table), indent=1, allow_nan=False) + "\n"


def from_json(text: str) -> Table:
    try:
        table = _decode(json.loads(text))
        validate(table)
    except json.JSONDecodeError as error:
        raise AutotuneError(f"not a table: invalid JSON at line {error.lineno} ({error.msg}).") from error
    except KeyError as error:
        raise AutotuneError(f"the table is damaged: it lacks {error}. Fit it again.") from error
    except RecursionError as error:
        raise AutotuneError(f"the table is nested too deeply: a tree is at most {MAX_DEPTH} deep.") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise AutotuneError(f"the table is damaged: {error}. Fit it again.") from error
    return table


def _present(**fields: Any) -> dict[str, Any]:
    return {
        key: value.text if isinstance(value, Expr) else value
        for key, value in fields.items()
        if value not in (None, "", {})
    }


def _version(table: Table) -> int:
    """Return the oldest format that holds the table, so that older releases read all that they can."""
    if any(each.calls("log2") for each in (*table.features.values(), *expressions_besides_features(table))):
        return 2
    return _version(table.incumbent) if isinstance(table.incumbent, Table) else 1


def _encode(table: Table) -> dict[str, Any]:
    incumbent = table.incumbent
    return {
        "format": FORMAT,
        "version": _version(table),
        "space": table.space,
        "arch": table.arch,
        "axes": [_present(**vars(axis)) for axis in table.axes],
        # A list, because a feature may read earlier ones and JSON objects have no order.
        "features": [{"name": name, "expr": expr.text} for name, expr in table.features.items()],
        "variants": [_present(**{**vars(each), "params": dict(each.params)}) for each in table.variants],
        "facts": dict(sorted(table.facts.items())),
        "toolchain": {
            name: _present(version=tool.version and str(tool.version), macros=tool.macros, header=tool.header)
            for name, tool in sorted(table.toolchain.items())
        },
        "incumbent": _encode(incumbent) if isinstance(incumbent, Table) else incumbent and incumbent.text,
        "outside": table.outside,
        "overall": table.overall,
        "tree": _encode_node(table.root),
        "provenance": dict(table.provenance),
    }


def _encode_node(node: Node) -> dict[str, Any]:
    if isinstance(node, Leaf):
        return {"ranking": node.ranking}
    children = {"yes": _encode_node(node.yes), "no": _encode_node(node.no)}
    if isinstance(node, Split):
        return {"feature": node.feature, "at_most": node.threshold, **children}
    return {"axis": node.axis, "in": node.values, **children}


def _decode(data: Any) -> Table:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise AutotuneError("not a table. `autotune fit` writes one.")
    if data["version"] > FORMAT_VERSION:
        raise AutotuneError(
            f"the table has format version {data['version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade dispatch-autotune."
        )
    incumbent = data["incumbent"]
    return Table(
        space=_text(data["space"]),
        arch=_text(data["arch"]),
        axes=tuple(
            Axis(**{**each, "values": _texts(each["values"]) if "values" in each else None})
            for each in data["axes"]
        ),
        variants=tuple(map(_decode_variant, data["variants"])),
        root=_decode_node(data["tree"]),
        overall=_texts(data["overall"]),
        features={each["name"]: parse(each["expr"], f"feature {each['name']}") for each in data["features"]},
        incumbent=_decode(incumbent) if isinstance(incumbent, dict) else _expr(incumbent, "incumbent"),
        outside=data["outside"],
        facts={name: tuple(each) if isinstance(each, list) else each for name, each in data["facts"].items()},
        toolchain={
            name: Tool(
                Version.parse(tool["version"]) if "version" in tool else None,
                _texts(tool.get("macros", [])),
                _text(tool.get("header", "")),
            )
            for name, tool in data["toolchain"].items()
        },
        provenance=dict(data["provenance"]),
    )


def _decode_variant(data: Mapping[str, Any]) -> Variant:
    where = f"variant {_text(data['name'])}"
    conditions = {key: _expr(data.get(key), where) for key in ("requires", "measured")}
    return Variant(**{**data, **conditions})


def _decode_node(data: Mapping[str, Any]) -> Node:
    if "ranking" in data:
        return Leaf(tuple(data["ranking"]))
    yes, no = _decode_node(data["yes"]), _decode_node(data["no"])
    if "axis" in data:
        return SubsetSplit(data["axis"], _texts(data["in"]), yes, no)
    return Split(data["feature"], data["at_most"], yes, no)


def _expr(text: str | None, where: str) -> Expr | None:
    return None if text is None else parse(text, where)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{value!r} should be a string")
    return value


def _texts(values: Any) -> tuple[str, ...]:
    if not isinstance(values, list):
        raise TypeError(f"{values!r} should be a list")
    return tuple(map(_text, values))
