"""The arch catalogue."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from autotune.expr import Value


@cache
def _catalogue() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("archs.toml").read_text(encoding="utf-8"))


def listed_archs() -> list[str]:
    return list(_catalogue()["arch"])


def vendor_of(arch: str) -> str:
    return "nvidia" if arch.startswith("sm_") else "amd" if arch.startswith("gfx") else "cpu"


def arch_facts(arch: str) -> dict[str, Value]:
    """Every fact about `arch`, keyed as expressions read them."""
    data, vendor = _catalogue(), vendor_of(arch)
    facts = {"name": arch, "vendor": vendor, **data["default"], **data["vendor"][vendor]}
    facts |= data["arch"].get(arch, {})
    return {f"arch.{name}": tuple(each) if isinstance(each, list) else each for name, each in facts.items()}
