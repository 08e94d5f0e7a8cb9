"""Record a release's interface, and tune with it, to make the files in tests/fixtures/released.

Run it as a script, with a checkout of the release as PYTHONPATH. The tests need only what it writes.
"""

import dataclasses
import importlib
import inspect
import json
import re
import shutil
import tempfile
import typing
from pathlib import Path
from unittest import mock

import typer

import autotune
from autotune.cli.app import main

FIXTURES = Path(__file__).parents[1] / "fixtures" / "released"
PUBLIC_MODULES = ("autotune", "autotune.family", "autotune.report", "autotune.runtime")
LONGER_PATHS = (
    "autotune.learn.fit",
    "autotune.learn.evaluate",
    "autotune.results.importing.import_files",
    "autotune.results.loading.load_results",
)
# The manual gives the fields of these functions' results, whose classes have no public name.
UNNAMED_RESULTS = ("autotune.check_table", "autotune.diff_tables")
SWEEPS = {
    "transpose": [FIXTURES / "transpose" / "transpose.toml", "--set", "rows=4,512", "--set", "columns=4,512"],
    "qmatmul": ["qmatmul", "--set", "type=q4_K", "--set", "m=64", "--set", "k=256", "--set", "n=1,32"],
}


def resolve(path):
    """Return the object at a dotted path. A path that ends in () stands for the class of the result."""
    module, _, name = path.removesuffix("()").rpartition(".")
    found = getattr(importlib.import_module(module), name)
    return typing.get_type_hints(found)["return"] if path.endswith("()") else found


def parameters(function):
    """Return each parameter's name and kind, and its default: "required", a literal's repr, or "optional"."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if isinstance(value, int | float | str | tuple | None) else "optional"

    listed = inspect.signature(function).parameters.values()
    return [f"{each.name} {each.kind.name} {default(each.default)}" for each in listed]


def members(cls):
    fields = [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    special = ("__call__", "__enter__", "__exit__")
    return {*fields, *(name for name in dir(cls) if name in special or not name.startswith("_"))}


def _interface(manual):
    words = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    paths = [f"{each}.{name}" for each in PUBLIC_MODULES for name in importlib.import_module(each).__all__]
    described = {}
    for path in (*paths, *LONGER_PATHS, *(f"{each}()" for each in UNNAMED_RESULTS)):
        found, entry = resolve(path), described.setdefault(path, {})
        if inspect.isclass(found) and issubclass(found, Exception):
            continue
        if (inspect.isclass(found) or inspect.isfunction(found)) and not path.endswith("()"):
            entry["parameters"] = parameters(found)
        if inspect.isclass(found):
            fields = getattr(found, "__dataclass_fields__", {})
            given = sorted(n for n in members(found) if n in words or n in fields or n.startswith("__"))
            entry["members"] = {
                name: parameters(method) if inspect.isfunction(method := getattr(found, name, 0)) else None
                for name in given
            }
    return described


def _flags():
    """Return each command's flags. A flag that takes a value ends in =."""
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as call:
        main([])
    return {
        name: [
            flag + ("" if each.is_flag else "=")
            for each in command.params
            if each.param_type_name == "option"
            for flag in (*each.opts, *each.secondary_opts)
        ]
        for name, command in typer.main.get_command(call.call_args.args[0]).commands.items()
    }


def _tune(name, arguments):
    with tempfile.TemporaryDirectory() as out:
        try:
            main([*map(str, ["tune", *arguments, "--device", "cpu", "--out", out])])
        except SystemExit as stop:
            assert not stop.code
        shutil.copy(next(Path(out).rglob("*.sqlite")), FIXTURES / f"{name}.sqlite")
        shutil.copy(next(Path(out, "models").rglob("*.json")), FIXTURES / f"{name}.json")
    [results] = autotune.load_results([FIXTURES / f"{name}.sqlite"])
    table = autotune.load_table(FIXTURES / f"{name}.json")
    problems = results.samples[list(results.run.axes)].drop_duplicates().to_dict("records")
    return {
        "samples": len(results.samples),
        "choices": [[each, autotune.Lookup(table)(*each.values())] for each in problems],
    }


if __name__ == "__main__":
    release = Path(autotune.__file__).parents[1]
    manual = "\n".join(each.read_text() for each in (release / "README.md", *release.glob("docs/*.md")))
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(
        release / "examples/transpose", FIXTURES / "transpose", ignore=ignored, dirs_exist_ok=True
    )
    (FIXTURES / "spaces").mkdir(exist_ok=True)
    for name in ("qmatmul", "ggml-paths", "llama-bench"):
        shutil.copy(release / "search_spaces" / f"{name}.toml", FIXTURES / "spaces")
    record = {
        "names": _interface(manual),
        "flags": _flags(),
        "sweeps": {name: _tune(name, arguments) for name, arguments in SWEEPS.items()},
    }
    (FIXTURES / "record.json").write_text(json.dumps(record, indent=1) + "\n")
