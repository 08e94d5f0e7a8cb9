"""The vendor's sensors for a card that ggml drives."""

from collections.abc import Callable

from autotune.devices import plugin_for_arch
from autotune.devices.protocol import Sensors
from autotune.runners.ggml.backend import Identity


def open_sensors(identity: Identity) -> tuple[Callable[[], Sensors], dict[str, str]]:
    """Return the function that reads the sensors, and what they add to the fingerprint."""
    if not ((plugin := plugin_for_arch(identity.arch)) and plugin.monitor):
        return Sensors, {}
    monitor = plugin.monitor.open(identity.pci_bus_id, identity.arch)
    return monitor.read, {"driver": monitor.driver_version}
