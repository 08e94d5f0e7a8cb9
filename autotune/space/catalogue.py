"""The arch catalogue: archs.toml and instructions.toml."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from autotune.expr import Value


@dataclass(frozen=True)
class Instruction:
    """One entry of instructions.toml, which explains the fields."""

    names: tuple[str, ...]
    unit: str
    input: str
    shape: tuple[int, ...]
    on: tuple[str, ...]
    builtins: tuple[str, ...] = ()
    blocks: int = 1
    not_on: tuple[str, ...] = ()


@cache
def _file(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def listed_archs() -> list[str]:
    return list(_file("archs.toml")["arch"])


def vendor_of(arch: str) -> str:
    """Return the vendor. It is "other" for a card known only by its API and name: `vulkan-arc-a770`."""
    if arch.startswith(("vulkan-", "mtl-", "metal-", "sycl-")):
        return "other"
    # So is a card of a device plug-in from another package, whose archs start with its entry point's name.
    if "-" in arch and not arch.startswith("x86-") and arch.partition("-")[0] in _plugin_names():
        return "other"
    return "nvidia" if arch.startswith("sm_") else "amd" if arch.startswith("gfx") else "cpu"


@cache
def _plugin_names() -> set[str]:
    return entry_points(group="autotune.devices").names


def arch_of_radv_chip(chip: str) -> str:
    """Return the arch of a chip as Mesa names it, such as `NAVI31`, or that name if it is not known."""
    listed = (arch for arch, chips in _file("archs.toml")["radv"].items() if chip.upper() in chips)
    return next(listed, chip.lower())


def instructions_of(arch: str) -> list[Instruction]:
    entry = _entry(arch)
    groups = {entry[key] for key in ("vendor", "family", "generation", "name")}
    known = [Instruction(**_frozen(each)) for each in _file("instructions.toml")["instruction"]]
    return [each for each in known if groups.intersection(each.on) and groups.isdisjoint(each.not_on)]


def arch_facts(arch: str) -> dict[str, Value]:
    """Return every fact about `arch`, keyed as expressions read them."""
    return dict(_facts(arch))


@cache
def _facts(arch: str) -> dict[str, Value]:
    facts = _frozen(_entry(arch)) | _instruction_facts(instructions_of(arch))
    return {f"arch.{name}": value for name, value in facts.items()}


def _entry(arch: str) -> dict[str, Any]:
    data, vendor = _file("archs.toml"), vendor_of(arch)
    own = data["arch"].get(arch, {})
    # Listed or not, everything before gfx10 has only 64 lanes, where a kernel built for 32 would be wrong.
    lanes = {"wave_size": 64, "wave_sizes": [64]} if re.fullmatch(r"gfx[6-9]\w\w", arch) else {}
    generation = data["generation"].get(own.get("generation"), {})
    identity = {"name": arch, "vendor": vendor}
    # Vulkan offers none of HIP's instructions to a space, but the card has the same cache.
    if arch.startswith("vulkan-gfx"):
        own = {"llc_bytes": _entry(arch.removeprefix("vulkan-"))["llc_bytes"]}
    return identity | data["default"] | data["vendor"][vendor] | lanes | generation | own


def _instruction_facts(instructions: list[Instruction]) -> dict[str, Value]:
    matrix = [each for each in instructions if each.unit != "dot"]
    facts: dict[str, Value] = {
        "instructions": tuple(name for each in instructions for name in (*each.names, *each.builtins)),
        "dot4": any((each.unit, each.input) == ("dot", "int8") for each in instructions),
        "matrix": matrix[0].unit if matrix else "none",
        "matrix_blocks": tuple(sorted({each.blocks for each in matrix})),
    }
    for kind in ("int8", "f16"):
        shapes = tuple("x".join(map(str, each.shape)) for each in matrix if each.input == kind)
        facts |= {f"matrix_{kind}": bool(shapes), f"matrix_{kind}_shapes": shapes}
    return facts


def _frozen(table: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(each) if isinstance(each, list) else each for key, each in table.items()}
