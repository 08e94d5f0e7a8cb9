"""The kernel runner without its device: enough to hash the sources for a card that is elsewhere."""

from autotune.checking.staleness import recorded
from autotune.devices.protocol import DeviceKind, Target
from autotune.family.sources import Sources
from autotune.runners.kernel.options import family_of
from autotune.runners.kernel.runner import KernelRunner
from autotune.runners.protocol import Setup
from autotune.space.catalogue import vendor_of
from autotune.space.model import Space
from autotune.table import Table

_KINDS: dict[str, DeviceKind] = {"nvidia": "cuda", "amd": "hip"}


def device_kind(arch: str) -> DeviceKind:
    return _KINDS.get(vendor_of(arch), "cpu")


class UnattachedRunner(KernelRunner):
    """Plans for the card that the table records. It inherits `source_hash`, so the two cannot part ways."""

    def __init__(self, space: Space, table: Table) -> None:
        kind, units = device_kind(table.arch), str(recorded(table, "fingerprint").get("compute_units"))
        self._space, self._family, self._sources = space, family_of(space), Sources()
        self._target = Target(kind, table.arch, int(units) if units.isdecimal() else 1)
        launch = "plain" if kind == "cpu" else space.timing.launch
        versions = {
            name: str(tool.version) if tool.version else None for name, tool in table.toolchain.items()
        }
        self.setup = Setup(
            table.arch, {"timing": f"{space.timing.weights} weights, {launch} launches"}, versions
        )

    def close(self) -> None:
        """It starts no worker."""
