"""The lock that keeps other sweeps off a GPU, and the probe that reads which processes use it."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

from autotune.devices import DEVICES, gpu_plugins, plugin_for_arch
from autotune.devices.locking import CardLock
from autotune.runners.protocol import CellError, UsageProbe
from autotune.runners.worker import Worker

_log = logging.getLogger(__name__)
_READING_LIMIT_S = 5
_LISTING_LIMIT_S = 120


class Card:
    """Locks a GPU, unless `pci_bus_id` is empty. `users` returns the workers that have the GPU open."""

    def __init__(self, pci_bus_id: str, arch: str, users: Callable[[], Iterable[Worker]] = tuple) -> None:
        self.usage: UsageProbe | None = None
        self._lock = CardLock(pci_bus_id) if pci_bus_id else None
        self._monitor: Worker | None = None
        plugin = plugin_for_arch(arch)
        if not (pci_bus_id and plugin and (monitor := plugin.monitor)):
            return
        if not find_spec(monitor.module):
            _log.info(
                "Without %s, other processes on the card go unnoticed. Run: %s", monitor.module, monitor.fix
            )
            return
        # In a worker, because a library that does not match the driver may crash or hang.
        self._monitor = Worker(monitor.open, pci_bus_id, arch)
        self.usage = UsageProbe(
            partial(self._monitor.call, "usage", limit_s=_READING_LIMIT_S),
            lambda: [each.pid for each in users() if each.pid],
        )

    def release(self) -> None:
        if self._monitor:
            self._monitor.stop()
        if self._lock:
            self._lock.release()


class _Drivers:
    def pci_bus_ids(self, kind: str) -> list[str]:
        try:
            return DEVICES.get(kind).pci_bus_ids()
        except (OSError, AttributeError):
            return []


def visible_gpus(kinds: Iterable[str] | None = None) -> dict[str, str]:
    """Return each GPU's PCI address by its name, such as `cuda:0`. Only a worker loads the drivers."""
    found, worker = dict[str, str](), Worker(_Drivers)
    try:
        for kind in kinds or [plugin.name for plugin in gpu_plugins()]:
            with suppress(CellError):
                addresses = worker.call("pci_bus_ids", kind, limit_s=_LISTING_LIMIT_S)
                found |= {f"{kind}:{index}": address for index, address in enumerate(addresses)}
    finally:
        worker.stop()
    return found


def address_of(device: str) -> str:
    """Return the PCI address of `cuda:N`, `hip:N` or ggml's name for one. It is empty if unknown."""
    spelt = device.strip().lower().replace(":", "")
    prefix = spelt.rstrip("0123456789")
    for plugin in gpu_plugins():
        if prefix in (plugin.name, *plugin.aliases):
            return visible_gpus([plugin.name]).get(f"{plugin.name}:{int(spelt[len(prefix) :] or 0)}", "")
    return ""
