"""Devices and their compilers. Each kind is a package with `count`, `open_device` and `open_compiler`."""

import importlib
import logging
import re
from pathlib import Path
from types import ModuleType

from autotune.devices.protocol import Compiler, Device, Target
from autotune.errors import AutotuneError

_log = logging.getLogger(__name__)
# A device file shows that a card is attached even when its Python bindings are not installed.
_GPU_KINDS = {"cuda": Path("/dev/nvidiactl"), "hip": Path("/dev/kfd")}


def _backend(kind: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{kind}")


def gpu_kinds() -> list[str]:
    return list(_GPU_KINDS)


def seems_attached(kind: str) -> bool:
    return _GPU_KINDS[kind].exists()


def device_count(kind: str) -> int:
    """Raises `AutotuneError` with the reason and the fix where a kind cannot be used."""
    return _backend(kind).count()


def default_device() -> str:
    """The first GPU that works, or else the CPU."""
    for kind in _GPU_KINDS:
        try:
            if device_count(kind):
                return f"{kind}:0"
        except AutotuneError as error:
            if seems_attached(kind):
                _log.warning("A GPU seems to be attached, but it cannot be used. %s", error)
    return "cpu"


def parse_device(name: str) -> tuple[str, int]:
    """The kind and index in `cpu`, `cuda:N` or `hip:N`."""
    match = re.fullmatch(r"([a-z]+)(?::([0-9]{1,6}))?", name.strip().lower())
    if not match or not (match[1] in _GPU_KINDS or match[0] in ("cpu", "cpu:0")):
        raise AutotuneError(f"There is no device {name!r}. Write cpu, cuda:N or hip:N.")
    return match[1], int(match[2] or 0)


def open_device(name: str | None = None, stream: int | None = None) -> Device:
    """The named device, working on `stream` or on a stream of its own."""
    kind, index = parse_device(name or default_device())
    return _backend(kind).open_device(index, stream)


def open_compiler(target: Target) -> Compiler:
    return _backend(target.kind).open_compiler(target)
