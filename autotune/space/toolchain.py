"""The versions that conditions read as `toolchain.NAME`."""

from collections.abc import Mapping

from autotune.expr import Version
from autotune.space.model import Space
from autotune.space.schema import Section
from autotune.table import Tool

# The tools that a device reports by itself, and the macros by which an exported header knows them.
DEVICE_TOOLS = {
    "cuda": Tool(macros=("__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__")),
    "cublas": Tool(macros=("CUBLAS_VER_MAJOR", "CUBLAS_VER_MINOR", "CUBLAS_VER_PATCH")),
}


class ToolSpec(Section):
    """A `[toolchain.NAME]` entry."""


def probe(space: Space, reported: Mapping[str, str | None]) -> dict[str, Tool]:
    """Every tool that the space may read, given the versions that the device reports."""
    return {
        name: Tool(Version.parse(text) if (text := reported.get(name)) else None, tool.macros, tool.header)
        for name, tool in DEVICE_TOOLS.items()
    }
