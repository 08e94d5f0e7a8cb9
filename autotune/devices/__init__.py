"""Devices and their compilers. Each kind is a `DevicePlugin` in the registry `DEVICES`."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path

from autotune.devices.plugin import DevicePlugin, MonitorSpec
from autotune.devices.protocol import Compiler, Device, Target
from autotune.errors import AutotuneError
from autotune.plugins import Registry

_log = logging.getLogger(__name__)
DEVICES = Registry(DevicePlugin, "device", "autotune.devices", "autotune.devices")
_PCI_DEVICES = Path("/sys/bus/pci/devices")
# The PCI classes of display controllers and of processing accelerators, such as MI300.
_GPU_CLASSES = ("0x03", "0x12")


def gpu_plugins() -> list[DevicePlugin]:
    return [plugin for plugin in DEVICES if plugin.is_gpu]


def plugin_for_arch(arch: str) -> DevicePlugin | None:
    """Return the kind of device that has this arch, or None if only other programs drive it."""
    return next((plugin for plugin in DEVICES if re.fullmatch(plugin.archs, arch)), None)


def default_device(*, insist_on_gpu: bool = True) -> str:
    """Return the name of the first GPU that works, or of the CPU if no GPU is attached.

    A GPU that is attached but unusable is an error, or only a warning if `insist_on_gpu` is false.
    """
    faults = {}
    for plugin in gpu_plugins():
        try:
            if plugin.count():
                return f"{plugin.name}:0"
            faults[plugin.name] = "The driver sees no GPU."
        except AutotuneError as error:
            faults[plugin.name] = str(error)
    attached = [name for name in faults if DEVICES.get(name).seems_attached()]
    # A container sees the cards on its host's bus, whether or not it is meant to use them.
    if present := attached or [name for name in faults if DEVICES.get(name).pci_vendor in _pci_gpu_vendors()]:
        causes = " ".join(f"{name}: {faults[name]}" for name in present)
        hidden = any(
            os.environ.get(f"{each}_VISIBLE_DEVICES") in ("", "-1") for each in ("CUDA", "HIP", "ROCR")
        )
        if attached and insist_on_gpu and not hidden:
            advice = "" if "--device cpu" in causes else " To use the CPU, pass --device cpu."
            raise AutotuneError(f"A GPU is attached, but it cannot be used. {causes}{advice}")
        _log.warning("Using the CPU. A GPU seems to be attached, but it cannot be used. %s", causes)
    return "cpu"


def warn_of_unused_gpu(arch: str) -> None:
    """Warn if another program has chosen the CPU by itself, although a GPU is attached."""
    plugin = plugin_for_arch(arch)
    if plugin and not plugin.is_gpu and any(each.seems_attached() for each in gpu_plugins()):
        _log.warning(
            "A GPU is attached, but this runs on the CPU: the build has no backend for it, or cannot use it. "
            "`autotune doctor` may say why."
        )


def _pci_gpu_vendors() -> set[int]:
    vendors = set()
    for device in _PCI_DEVICES.glob("*"):
        with suppress(OSError):
            if (device / "class").read_text().startswith(_GPU_CLASSES):
                vendors.add(int((device / "vendor").read_text(), 16))
    return vendors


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
    kind, index = parse_device(name or default_device(insist_on_gpu=False))
    if index >= (count := DEVICES.get(kind).count()):
        raise AutotuneError(f"There is no device {kind}:{index}: the runtime sees {count}, numbered from 0.")
    return DEVICES.get(kind).open_device(index, stream)


def open_compiler(target: Target) -> Compiler:
    return DEVICES.get(target.kind).open_compiler(target)
