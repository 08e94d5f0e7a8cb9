"""The JSON in which a store keeps those fields of a run that may change when it is resumed."""

import json
from dataclasses import replace

from autotune.expr import Version, parse
from autotune.results.model import Run
from autotune.table import Tool
from autotune.table.source_hash import SourceHash, earlier_hashes

# The fields that JSON holds as they are, and those that hold an optional expression.
_PLAIN = ("group_by", "notes", "derived_features", "top_two", "copy_bytes_per_s", "form", "workload_problems")
_EXPRESSIONS = ("incumbent", "traffic")


def encode(run: Run) -> str:
    data = {name: getattr(run, name) for name in _PLAIN}
    data |= {name: getattr(run, name) and getattr(run, name).text for name in _EXPRESSIONS}
    data["features"] = {name: expr.text for name, expr in run.features.items()}
    data["facts"] = dict(run.facts)
    data["toolchain"] = {
        name: {**vars(tool), "version": tool.version and str(tool.version)}
        for name, tool in run.toolchain.items()
    }
    data["earlier_hashes"] = {each.name: earlier_hashes(each.source_hash) for each in run.variants}
    return json.dumps(data)


def decode(run: Run, definition: str) -> Run:
    """Return the run with the definition's fields. Raise if an expression reads an axis that it lacks."""
    data = json.loads(definition)
    earlier = data.get("earlier_hashes", {})
    run = replace(
        run,
        variants=tuple(
            replace(each, source_hash=SourceHash(each.source_hash, earlier.get(each.name, ())))
            for each in run.variants
        ),
        features={name: parse(text) for name, text in data["features"].items()},
        incumbent=data["incumbent"] and parse(data["incumbent"]),
        group_by=tuple(data["group_by"]),
        facts={name: tuple(each) if isinstance(each, list) else each for name, each in data["facts"].items()},
        toolchain={
            name: Tool(
                each["version"] and Version.parse(each["version"]), tuple(each["macros"]), each["header"]
            )
            for name, each in data["toolchain"].items()
        },
        notes=tuple(data["notes"]),
        derived_features=bool(data.get("derived_features", True)),
        top_two=bool(data.get("top_two")),
        form="thresholds" if data.get("form") == "thresholds" else "tree",
        workload_problems=int(data.get("workload_problems") or 0) or None,
        traffic=data.get("traffic") and parse(data["traffic"]),
        copy_bytes_per_s=data.get("copy_bytes_per_s") and float(data["copy_bytes_per_s"]),
    )
    # A name with a dot is a fact or a version, and these may be unknown.
    read = {name for each in run.expressions() for name in each.names if "." not in name}
    if unknown := (read - run.features.keys() | set(run.group_by)) - run.axes.keys():
        raise ValueError(f"{min(unknown)!r} is not an axis")
    return run
