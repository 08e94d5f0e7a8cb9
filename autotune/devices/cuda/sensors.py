"""Temperature and throttling through NVML, which is only ever read."""

from autotune.devices.protocol import Sensors

# Power cap, hardware slowdown, software and hardware thermal slowdown, power brake.
_THROTTLING = 0x4 | 0x8 | 0x20 | 0x40 | 0x80


class Nvml:
    """Gives empty readings where NVML is missing or does not serve the card."""

    def __init__(self, pci_bus_id: str) -> None:
        self.driver_version = "unknown"
        self._card = None
        try:
            import pynvml
        except ImportError:
            return
        self._nvml = pynvml
        try:
            pynvml.nvmlInit()
            self.driver_version = pynvml.nvmlSystemGetDriverVersion()
            self._card = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
        except pynvml.NVMLError:
            return

    def read(self) -> Sensors:
        if self._card is None:
            return Sensors()
        try:
            temperature_c = self._nvml.nvmlDeviceGetTemperature(self._card, self._nvml.NVML_TEMPERATURE_GPU)
            reasons = self._nvml.nvmlDeviceGetCurrentClocksEventReasons(self._card)
            clock_mhz = self._nvml.nvmlDeviceGetClockInfo(self._card, self._nvml.NVML_CLOCK_SM)
        except self._nvml.NVMLError:
            return Sensors()
        return Sensors(temperature_c, bool(reasons & _THROTTLING), clock_mhz)
