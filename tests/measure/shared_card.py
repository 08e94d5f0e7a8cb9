"""A card that several processes use, and modules with the names, units and errors of pynvml and amdsmi.

From NVML's reference: utilisation is of the last whole sample period, which lasts up to a second; there is an
entry for each process with some utilisation in a period newer than the given time stamp; no entry is
NVML_ERROR_NOT_FOUND. From amdsmi 7.0: `cu_occupancy` is of this instant, and what a card lacks is "N/A".
"""

import math
from dataclasses import dataclass, field
from types import SimpleNamespace

OURS, STRANGER, DISPLAY = 5_000_001, 5_000_002, 5_000_003
# What the host's ids are above a container's.
_HOST = 1000


@dataclass
class SharedCard:
    clock: object
    period_s: float = 1.0
    # The spans of time in which the stranger is at work, and whether it has the card open outside them.
    spans: list = field(default_factory=list)
    lingers: bool = False
    display: bool = False
    # Whose ids the lists give: "ours", "host", "none", or "mixed" for the host's in the account of work only.
    ids: str = "ours"
    # The times at which our own samples, of `sample_s` each, ended.
    ours: list = field(default_factory=list)
    sample_s: float = 0.01
    # False for a command, each run of which is a new process that is gone when it has ended.
    we_stay: bool = True

    @property
    def stranger_works(self):
        return any(start <= self.clock.now < end for start, end in self.spans)

    def holders(self):
        pids = [OURS] * self.we_stay + [STRANGER] * (self.lingers or self.stranger_works)
        return {"none": [], "mixed": [OURS], "host": [each + _HOST for each in pids]}.get(self.ids, pids)

    def shares(self, period):
        """Each process's percentage of a period."""
        start, end = period * self.period_s, (period + 1) * self.period_s
        seconds = {DISPLAY: 0.02 * self.period_s * self.display}
        seconds[STRANGER] = sum(max(0, min(end, last) - max(start, first)) for first, last in self.spans)
        for number, ended in enumerate(self.ours[-400:]):
            if start < ended <= end:
                pid = OURS if self.we_stay else 6_000_000 + number // 20
                seconds[pid] = seconds.get(pid, 0) + self.sample_s
        return {pid: min(100, round(100 * each / self.period_s)) for pid, each in seconds.items() if each}

    @property
    def last_period(self):
        return math.floor(self.clock.now / self.period_s) - 1

    @property
    def percent(self):
        return min(100, sum(self.shares(self.last_period).values()))


class NVMLError(Exception):
    def __init__(self, value):
        self.value = value


def pynvml(card, unsupported=()):
    def worked(handle, seen_us):
        periods = range(max(card.last_period - 2, 0), card.last_period + 1)
        entries = [
            SimpleNamespace(pid=pid + _HOST * (card.ids != "ours"), timeStamp=stamp, smUtil=percent)
            for period in periods
            if (stamp := round((period + 1) * card.period_s * 1e6)) > seen_us
            for pid, percent in card.shares(period).items()
        ]
        if not entries:
            raise NVMLError(6)
        return entries

    def refuse(*_):
        raise NVMLError(3)

    def listing(pids):
        return [SimpleNamespace(pid=each, usedGpuMemory=None) for each in pids]

    functions = {
        "ComputeRunningProcesses": lambda handle: listing(card.holders()),
        "GraphicsRunningProcesses": lambda handle: listing([DISPLAY] * (card.display and card.ids == "ours")),
        "UtilizationRates": lambda handle: SimpleNamespace(gpu=card.percent, memory=0),
        "ProcessUtilization": worked,
        "HandleByPciBusId": lambda address: address,
    }
    return SimpleNamespace(
        NVMLError=NVMLError,
        NVML_ERROR_NOT_FOUND=6,
        nvmlInit=lambda: None,
        nvmlSystemGetDriverVersion=lambda: "580.0",
        **{
            f"nvmlDeviceGet{name}": refuse if name in unsupported else each
            for name, each in functions.items()
        },
    )


def amdsmi(card, rdna=False):
    """RDNA gives no occupancy, and claims to be fully busy while any process has queues open."""

    def process(pid):
        waves = 64 * (pid % _HOST == STRANGER % _HOST and card.stranger_works)
        return {
            "name": "N/A",
            "pid": pid,
            "engine_usage": {"gfx": 0},
            "cu_occupancy": "N/A" if rdna else waves,
        }

    return SimpleNamespace(
        AmdSmiException=LookupError,
        amdsmi_init=lambda: None,
        amdsmi_get_processor_handle_from_bdf=lambda address: address,
        amdsmi_get_gpu_driver_info=lambda handle: {"driver_version": "6.14.14"},
        amdsmi_get_gpu_process_list=lambda handle: list(map(process, card.holders())),
        amdsmi_get_gpu_activity=lambda handle: {
            "gfx_activity": 100 if rdna else card.percent,
            "umc_activity": card.percent // 3,
            "mm_activity": "N/A",
        },
    )
