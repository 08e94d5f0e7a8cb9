"""Read an AMD card's temperature, clock, throttling and processes through amdsmi. Nothing is ever set."""

import io
import math
import time
from collections.abc import Mapping
from contextlib import redirect_stdout, suppress
from typing import Any

from autotune.devices.protocol import Sensors
from autotune.devices.usage import Usage
from autotune.space.catalogue import arch_facts

# From MI300 on there is no throttle status, only counters that run while a limit is holding the clock down.
_LIMITS = ("prochot", "ppt", "socket_thm", "vr_thm", "hbm_thm")
# RDNA3 and RDNA4 claim to be throttled even when idle, and amdsmi hides the bit that says why. Their status
# is believed only when the hot spot is near its limit of 110 C.
_RDNA_HOT_C = 100
# Counters that are older than this say nothing about the samples just taken.
_COUNTERS_STALE_S = 2.0
# RDNA cards report full load while an idle process has queues open, but then report no memory activity.
_RDNA_LEAST_MEMORY_PERCENT = 3


class AmdSmi:
    """The monitor of an AMD card. Its readings are empty where amdsmi is missing or ignores the card."""

    def __init__(self, pci_bus_id: str, arch: str) -> None:
        self._is_rdna = arch_facts(arch)["arch.wave_size"] == 32
        self.driver_version = "unknown"
        self._card: Any = None
        self._counters: tuple[float, int] = (-math.inf, 0)
        # Without its library amdsmi prints to standard output and raises KeyError; with the library of
        # another release, AttributeError.
        with suppress(Exception), redirect_stdout(io.StringIO()):
            import amdsmi

            self._smi = amdsmi
            amdsmi.amdsmi_init()
            self._card = amdsmi.amdsmi_get_processor_handle_from_bdf(pci_bus_id)
            self.driver_version = str(amdsmi.amdsmi_get_gpu_driver_info(self._card)["driver_version"])

    def read(self) -> Sensors:
        if self._card is None:
            return Sensors()
        edge_c, hot_spot_c = self._temperature_c("EDGE"), self._temperature_c("HOTSPOT")
        metrics: Mapping[str, Any] = self._query("amdsmi_get_gpu_metrics_info") or {}
        claimed = bool(_number(metrics.get("throttle_status")))
        believed = claimed and (not self._is_rdna or (hot_spot_c or 0) >= _RDNA_HOT_C)
        # MI300 has no edge sensor.
        return Sensors(
            edge_c or hot_spot_c, self._limit_counters_advanced(metrics) or believed, self._clock_mhz()
        )

    def usage(self) -> Usage:
        """Return who is using the card. amdsmi lists only compute processes, and omits their HIP work."""
        if self._card is None:
            raise RuntimeError("amdsmi does not serve the card")
        # The first releases of ROCm 6 list bare handles.
        processes = [
            each for each in self._query("amdsmi_get_gpu_process_list") or () if isinstance(each, Mapping)
        ]
        waves = {each["pid"]: _number(each.get("cu_occupancy")) for each in processes}
        activity = self._query("amdsmi_get_gpu_activity") or {}
        percent, memory_percent = (_number(activity.get(f"{each}_activity")) for each in ("gfx", "umc"))
        if percent and self._is_rdna and (memory_percent or 0) < _RDNA_LEAST_MEMORY_PERCENT:
            percent = 0
        busy = percent / 100 if percent is not None and percent <= 100 else None
        return Usage(frozenset(waves), None, frozenset(pid for pid in waves if waves[pid]), busy)

    def _clock_mhz(self) -> float | None:
        clock = self._query("amdsmi_get_clock_info", self._smi.AmdSmiClkType.GFX) or {}
        return _number(clock.get("clk", clock.get("cur_clk")))

    def _limit_counters_advanced(self, metrics: Mapping[str, Any]) -> bool:
        total = sum(int(_number(metrics.get(f"{name}_residency_acc")) or 0) for name in _LIMITS)
        (then, before), self._counters = self._counters, (time.monotonic(), total)
        return total > before and time.monotonic() - then < _COUNTERS_STALE_S

    def _temperature_c(self, sensor: str) -> float | None:
        where, what = self._smi.AmdSmiTemperatureType[sensor], self._smi.AmdSmiTemperatureMetric.CURRENT
        return _number(self._query("amdsmi_get_temp_metric", where, what))

    def _query(self, function: str, *arguments: Any) -> Any:
        try:
            return getattr(self._smi, function)(self._card, *arguments)
        except self._smi.AmdSmiException:
            return None


def _number(value: Any) -> float | None:
    """Return None for the "N/A" that amdsmi gives where a card lacks a sensor."""
    return value if isinstance(value, int | float) else None
