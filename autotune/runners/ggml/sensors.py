"""The vendor's sensors for a card that ggml drives."""

from collections.abc import Callable
from functools import partial

from autotune.devices.protocol import Sensors
from autotune.runners.ggml.backend import Identity
from autotune.space.catalogue import arch_facts


def open_sensors(identity: Identity) -> tuple[Callable[[], Sensors], dict[str, str]]:
    """What reads them, and what they add to the fingerprint."""
    facts = arch_facts(identity.arch)
    if facts["arch.vendor"] == "nvidia":
        from autotune.devices.cuda.sensors import Nvml

        nvml = Nvml(identity.pci_bus_id)
        return nvml.read, {"driver": nvml.driver_version}
    if facts["arch.vendor"] == "amd":
        from autotune.devices.hip.sensors import AmdSmi

        smi = AmdSmi(identity.pci_bus_id)
        return partial(smi.read, status_sticks=facts["arch.wave_size"] == 32), {"driver": smi.driver_version}
    return Sensors, {}
