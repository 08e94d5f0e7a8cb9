"""A runner's hold on a GPU: the lock that keeps other sweeps off it, and the watch for other processes."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

from autotune.devices import gpu_kinds
from autotune.devices.addresses import Drivers
from autotune.devices.cuda.sensors import Nvml
from autotune.devices.hip.sensors import AmdSmi
from autotune.devices.locking import CardLock
from autotune.runners.protocol import CellError, UsageProbe
from autotune.runners.worker import Worker
from autotune.space.catalogue import arch_facts

_log = logging.getLogger(__name__)
# By vendor: the reader, the module that it imports, and how to get that.
_MONITORS = {
    "nvidia": (Nvml, "pynvml", "pip install nvidia-ml-py"),
    "amd": (AmdSmi, "amdsmi", "pip install /opt/rocm/share/amd_smi"),
}
_READING_LIMIT_S = 5
_LISTING_LIMIT_S = 120


class Card:
    """Holds nothing where `pci_bus_id` is empty, as on a CPU. `users` gives the workers that have it open."""

    def __init__(self, pci_bus_id: str, arch: str, users: Callable[[], Iterable[Worker]] = tuple) -> None:
        self.usage: UsageProbe | None = None
        self._lock = CardLock(pci_bus_id) if pci_bus_id else None
        self._monitor: Worker | None = None
        vendor = str(arch_facts(arch)["arch.vendor"])
        if not pci_bus_id or vendor not in _MONITORS:
            return
        reader, module, fix = _MONITORS[vendor]
        if not find_spec(module):
            _log.info("Without %s, other processes on the card go unnoticed. Run: %s", module, fix)
            return
        # In a worker, because a library that does not match the driver may crash or hang.
        self._monitor = Worker(reader, pci_bus_id)
        settings = (arch_facts(arch)["arch.wave_size"] == 32,) if vendor == "amd" else ()
        self.usage = UsageProbe(
            partial(self._monitor.call, "usage", *settings, limit_s=_READING_LIMIT_S),
            lambda: [each.pid for each in users() if each.pid],
        )

    def release(self) -> None:
        if self._monitor:
            self._monitor.stop()
        if self._lock:
            self._lock.release()


def visible_gpus(kinds: Iterable[str] | None = None) -> dict[str, str]:
    """Each GPU's PCI address by its name, such as `cuda:0`. The drivers are loaded only in a worker."""
    found, worker = dict[str, str](), Worker(Drivers)
    try:
        for kind in kinds or gpu_kinds():
            with suppress(CellError):
                addresses = worker.call("pci_bus_ids", kind, limit_s=_LISTING_LIMIT_S)
                found |= {f"{kind}:{index}": address for index, address in enumerate(addresses)}
    finally:
        worker.stop()
    return found


def address_of(device: str) -> str:
    """The PCI address of `cuda:N` or `hip:N`, also by ggml's names for them. Empty if it is unknown."""
    spelt = device.strip().lower().replace("rocm", "hip").replace(":", "")
    kind = spelt.rstrip("0123456789")
    if kind not in gpu_kinds():
        return ""
    return visible_gpus([kind]).get(f"{kind}:{int(spelt.removeprefix(kind) or 0)}", "")
