"""Find the user's own Python modules that a family imports, and compute a digest of their code."""

import ast
import hashlib
import importlib.metadata
import sys
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any


def own_modules(start: Mapping[Path, str]) -> dict[Path, str]:
    """Return these files and all the user's own that they import, each with the name of its module.

    Imports are read from the source, so that one inside a function counts before it has run.
    """
    found, pending = dict(start), list(start)
    while pending:
        file = pending.pop()
        for spec in _imported_by(file, found[file]):
            if not (spec.has_location and spec.origin) or spec.name in found.values():
                continue
            path = Path(spec.origin).resolve()
            if path not in found and path.is_file() and not _is_library(spec.name, spec.origin):
                found[path] = spec.name
                pending.append(path)
    return found


def code_digest(modules: Mapping[Path, str], family: str = "") -> str:
    """Return a digest that ignores comments, docstrings, formatting, and where the files lie."""
    parts = []
    for file, name in modules.items():
        content = file.read_bytes()
        tree = _parsed(content) if file.suffix == ".py" else None
        code = _canonical(tree, b"__doc__" in content) if tree else content.hex()
        parts.append(f"{name.removeprefix(family)} {code}")
    return hashlib.sha256("\0".join(sorted(parts)).encode()).hexdigest()


@lru_cache(maxsize=256)
def _parsed(content: bytes) -> ast.Module | None:
    try:
        return ast.parse(content)
    except (SyntaxError, ValueError):
        return None


def _canonical(node: Any, with_docstrings: bool) -> str:
    """Return the syntax tree as text. Empty fields are left out, since Python's releases add new ones."""
    if isinstance(node, list):
        return f"[{','.join(filter(None, (_canonical(each, with_docstrings) for each in node)))}]"
    match node:
        case ast.Expr(ast.Constant(str())) if not with_docstrings:
            return ""
        case ast.JoinedStr(values):
            return "f" + _canonical(
                [each for each in values if getattr(each, "value", 0) != ""], with_docstrings
            )
        case ast.AST():
            fields = [(name, each) for name, each in ast.iter_fields(node) if each not in (None, [])]
            inner = (f"{name}={_canonical(each, with_docstrings)}" for name, each in fields if name != "kind")
            return f"{type(node).__name__}({','.join(inner)})"
    return ascii(node)


def _imported_by(file: Path, module: str) -> Iterator[ModuleSpec]:
    tree = _parsed(file.read_bytes()) if file.suffix == ".py" else None
    package = module.split(".")[: None if file.stem == "__init__" else -1]
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.Import(aliases):
                for alias in aliases:
                    yield from _specs(alias.name.split("."))
            case ast.ImportFrom(name, aliases, level):
                parts = [*(package[: len(package) + 1 - level] if level else ()), *(name or "").split(".")]
                for alias in aliases:
                    yield from _specs([*filter(None, parts), alias.name])
            case ast.Call(ast.Name(called) | ast.Attribute(_, called), [ast.Constant(str(name)), *_]):
                if called in ("import_module", "__import__"):
                    yield from _specs(
                        [*(package if name.startswith(".") else ()), *name.lstrip(".").split(".")]
                    )
    # A module that was loaded by its path, or by a computed name, appears only in the importer's globals.
    # A package's submodules appear there too, whoever imported them, so they are skipped.
    for value in list(getattr(sys.modules.get(module), "__dict__", {}).values()):
        if isinstance(value, ModuleType) and value.__spec__ and not value.__name__.startswith(f"{module}."):
            yield value.__spec__


def _specs(parts: list[str]) -> Iterator[ModuleSpec]:
    """Yield each package on the way to a module, and the module, without importing any."""
    folders = None
    for count in range(1, len(parts) + 1) if parts[0] not in sys.stdlib_module_names else ():
        name = ".".join(parts[:count])
        finders = (each.find_spec(name, folders) for each in sys.meta_path if hasattr(each, "find_spec"))
        try:
            spec = next(filter(None, finders), None) or sys.modules[name].__spec__
        except KeyError:
            return
        if spec is None:
            return
        yield spec
        if not (folders := list(spec.submodule_search_locations or ())):
            return


@cache
def _is_library(module: str, origin: str) -> bool:
    """Return whether the module is Python's, this package's, or of a package that came from an index."""
    top = module.partition(".")[0]
    if top == "autotune" or top in sys.stdlib_module_names or origin.startswith("/usr/lib/"):
        return True
    file = Path(origin)
    folder = next((each.parent for each in file.parents if each.name == top), file.parent)
    return file.relative_to(folder).parts[0] in _installed_from_an_index(folder)


@cache
def _installed_from_an_index(folder: Path) -> set[str]:
    """Return the names of the folder's entries that are libraries. `pip install .` records a local folder."""
    return {
        line.partition(",")[0].partition("/")[0]
        for each in importlib.metadata.distributions(path=[str(folder)])
        if '"dir_info"' not in (each.read_text("direct_url.json") or "")
        or "conda" in (each.read_text("INSTALLER") or "")
        for line in (each.read_text("RECORD") or "").splitlines()
    }
