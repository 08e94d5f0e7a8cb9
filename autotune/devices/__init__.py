"""Devices and their compilers. Each kind is a `DevicePlugin` in the registry `DEVICES`."""

import logging
import re

from autotune.devices.plugin import DevicePlugin, MonitorSpec
from autotune.devices.protocol import Compiler, Device, Target
from autotune.errors import AutotuneError
from autotune.plugins import Registry

_log = logging.getLogger(__name__)
DEVICES = Registry(DevicePlugin, "device", "autotune.devices", "autotune.devices")


def gpu_plugins() -> list[DevicePlugin]:
    return [plugin for plugin in DEVICES if plugin.is_gpu]


def plugin_for_arch(arch: str) -> DevicePlugin | None:
    """Return the kind of device that has this arch, or None if only other programs drive it."""
    return next((plugin for plugin in DEVICES if re.fullmatch(plugin.archs, arch)), None)


def default_device() -> str:
    """Return the name of the first GPU that works, or else of the CPU."""
    for plugin in gpu_plugins():
        try:
            if plugin.count():
                return f"{plugin.name}:0"
        except AutotuneError as error:
            if plugin.seems_attached():
                _log.warning("A GPU seems to be attached, but it cannot be used. %s", error)
    return "cpu"


def parse_device(name: str) -> tuple[str, int]:
    """Return the kind and the index in a name such as `cpu` or `hip:1`."""
    if match := re.fullmatch(r"([\w-]+)(?::([0-9]{1,6}))?", name.strip().lower()):
        kind, index = match[1], int(match[2] or 0)
        if any(plugin.name == kind and (plugin.is_gpu or not index) for plugin in DEVICES):
            return kind, index
    *others, last = (plugin.name + ":N" * plugin.is_gpu for plugin in DEVICES)
    raise AutotuneError(f"There is no device {name!r}. Write {', '.join(others)} or {last}.")


def open_device(name: str | None = None, stream: int | None = None) -> Device:
    """Open the named device. It works on `stream`, or else on a stream of its own."""
    kind, index = parse_device(name or default_device())
    if index >= (count := DEVICES.get(kind).count()):
        raise AutotuneError(f"There is no device {kind}:{index}: the runtime sees {count}, numbered from 0.")
    return DEVICES.get(kind).open_device(index, stream)


def open_compiler(target: Target) -> Compiler:
    return DEVICES.get(target.kind).open_compiler(target)
