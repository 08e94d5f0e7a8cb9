"""The versions that conditions read as `toolchain.NAME`."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field
from pydantic_core import PydanticCustomError

from autotune.errors import AutotuneError
from autotune.expr import TOOLCHAIN, Expr, Value, Version, fold
from autotune.space.installations import include_folders
from autotune.space.macros import version_in
from autotune.space.model import Space
from autotune.space.schema import Section
from autotune.table import Tool

_log = logging.getLogger(__name__)


def _three(pattern: str, *parts: str) -> tuple[str, ...]:
    return tuple(pattern.format(part) for part in parts or ("MAJOR", "MINOR", "PATCH"))


# The tools that need no entry in the space, and the macros by which an exported header knows them.
DEVICE_TOOLS = {
    "cuda": Tool(macros=("__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__")),
    "cublas": Tool(macros=_three("CUBLAS_VER_{}")),
    "rocm": Tool(macros=_three("ROCM_VERSION_{}"), header="rocm-core/rocm_version.h"),
    "hip": Tool(macros=_three("HIP_VERSION_{}"), header="hip/hip_version.h"),
    "hipblas": Tool(
        macros=_three("hipblasVersion{}", "Major", "Minor", "Patch"), header="hipblas/hipblas-version.h"
    ),
    "hipblaslt": Tool(macros=_three("HIPBLASLT_VERSION_{}"), header="hipblaslt/hipblaslt-version.h"),
}
# Where to read a version when no device reports it and the macros above are a compiler's own.
_FALLBACKS = {
    "cuda": Tool(macros=("CUDA_VERSION / 1000", "CUDA_VERSION % 1000 / 10"), header="cuda.h"),
    "cublas": Tool(macros=_three("CUBLAS_VER_{}"), header="cublas_api.h"),
}


def _matching(pattern: str, complaint: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise PydanticCustomError("toolchain", complaint)
        return text

    return AfterValidator(check)


# Both end up in exported C, so they are kept to what cannot change its meaning.
_Header = Annotated[
    str, _matching(r"[\w./+-]+", 'should be a path as in an #include, such as "lib/version.h"')
]
_Macro = Annotated[
    str, _matching(r"[A-Za-z_]\w*( *[/%] *[1-9]\d*)*", "should be a macro's name, then any / or % by numbers")
]


class ToolSpec(Section):
    """A `[toolchain.NAME]` entry: a header, and its macros for the major, minor and patch numbers."""

    header: _Header
    macros: Annotated[list[_Macro], Field(min_length=1, max_length=3)]
    # Searched first. Relative to the space file, with $VARIABLES and ~ expanded.
    include: list[str] = []  # noqa: RUF012


def probe(
    space: Space, reported: Mapping[str, str | None], facts: Mapping[str, Value] | None = None
) -> dict[str, Tool]:
    """Return the tools that the space may read, with versions from the device or from installed headers.

    Given an arch's `facts`, warn of each unknown version that keeps a variant out there.
    """
    declared = {name: Tool(None, tuple(spec.macros), spec.header) for name, spec in space.toolchain.items()}
    read = {name for expr in _conditions(space) for name in expr.names}
    tools = DEVICE_TOOLS | declared
    for name, tool in tools.items():
        try:
            if name in declared:
                first = [_folder(each, space) for each in space.toolchain[name].include]
                tools[name] = replace(tool, version=installed_version(tool, first))
            elif name in reported:
                if not (text := reported[name]):
                    raise AutotuneError("the installation in use does not give it.")
                tools[name] = replace(tool, version=Version.parse(text))
            elif TOOLCHAIN + name in read:
                tools[name] = replace(tool, version=installed_version(_FALLBACKS.get(name, tool)))
        except AutotuneError as error:
            if facts and any(TOOLCHAIN + name in fold(each, facts).names for each in _conditions(space)):
                _log.warning("toolchain.%s is unknown, so no condition that reads it holds: %s", name, error)
    return tools


def installed_version(tool: Tool, first: Sequence[Path] = ()) -> Version:
    """Return the version in the copy of the tool's header that a compiler would find."""
    folders = [*first, *include_folders()]
    library = Path(tool.header).parent
    for folder in folders:
        if os.path.exists(header := folder / tool.header):  # noqa: PTH110  (False where it may not be read)
            return version_in(header, tool.macros)
        # A plain clone lacks the header that its build generates, and another copy's version is not its own.
        if library.name and not library.is_absolute() and os.path.isdir(folder / library):  # noqa: PTH112
            raise AutotuneError(f"{folder / library} has no {header.name}. Build and install that library.")
    searched = ", ".join(map(str, folders))
    raise AutotuneError(f"{tool.header} is in none of {searched}. Add its folder to CPATH.")


def _folder(text: str, space: Space) -> Path:
    return space.path.parent / os.path.expanduser(os.path.expandvars(text))  # noqa: PTH111


def _conditions(space: Space) -> list[Expr]:
    return [*(each.requires for each in space.templates), *([space.incumbent] if space.incumbent else [])]
