"""Read an NVIDIA card's temperature, clock, throttling and processes through NVML. Nothing is ever set."""

from typing import Any

from autotune.devices.protocol import Sensors
from autotune.devices.usage import BUSY, Usage

# Power cap, hardware slowdown, software and hardware thermal slowdown, power brake.
_THROTTLING = 0x4 | 0x8 | 0x20 | 0x40 | 0x80


class Nvml:
    """The monitor of an NVIDIA card. Its readings are empty where NVML is missing or ignores the card."""

    def __init__(self, pci_bus_id: str, arch: str = "") -> None:
        self.driver_version = "unknown"
        self._card = None
        self._seen_us: int | None = None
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

    def usage(self) -> Usage:
        """Return who is using the card. Under MIG and WSL, NVML lacks some or all of this."""
        if self._card is None:
            raise RuntimeError("NVML does not serve the card")
        lists = (self._query(f"nvmlDeviceGet{kind}RunningProcesses") for kind in ("Compute", "Graphics"))
        holders = frozenset(each.pid for processes in lists for each in processes or ())
        rates = self._query("nvmlDeviceGetUtilizationRates")
        return Usage(holders, self._worked(), busy=None if rates is None else rates.gpu / 100)

    def _worked(self) -> frozenset[int] | None:
        try:
            samples = self._nvml.nvmlDeviceGetProcessUtilization(self._card, self._seen_us or 0)
        except self._nvml.NVMLError as error:
            if error.value != self._nvml.NVML_ERROR_NOT_FOUND:
                return None
            samples = []
        # The first query returns the driver's whole history, which says nothing about the present.
        new = () if self._seen_us is None else samples
        self._seen_us = max([self._seen_us or 0, *(each.timeStamp for each in samples)])
        return frozenset(each.pid for each in new if BUSY <= each.smUtil / 100 <= 1)

    def _query(self, function: str) -> Any:
        try:
            return getattr(self._nvml, function)(self._card)
        # With a driver that lacks the function's newest version, pynvml raises no NVMLError.
        except Exception:
            return None
