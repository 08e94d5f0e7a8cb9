"""One device of a loaded build."""

import ctypes
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from autotune.devices.cpu.host import host_info
from autotune.errors import AutotuneError
from autotune.results.model import Status
from autotune.runners.ggml.api import Api, Feature
from autotune.runners.ggml.naming import device_named, gpu_arch
from autotune.runners.protocol import CellError
from autotune.space.catalogue import arch_facts

# For an arch that the catalogue lacks. Too small a guess would time warm weights.
_ASSUMED_LLC_BYTES = 256 << 20
_GPU_LIBRARIES = re.compile(r"libggml-(cuda|hip|musa|vulkan|sycl|metal)\b")
_LIBRARIES_OF_NOTE = re.compile(
    r" (/.*/lib(?:cublas|cudart|hipblas|rocblas|amdhip64|mkl_rt|openblas|blis)[^/\s]*)$", re.M
)
# Where `device_id` is in ggml_backend_dev_props. A build from before that field writes nothing there.
_DEVICE_ID_SLOT = 5


@dataclass(frozen=True)
class Identity:
    # ggml's name for the device, such as CUDA0.
    name: str
    card: str
    arch: str
    on_host: bool
    memory_bytes: int
    llc_bytes: int
    pci_bus_id: str
    version: str
    features: Mapping[str, str]
    # The names and sizes of the runtime's and BLAS's files, which stand for their versions.
    libraries: tuple[str, ...]


class Backend:
    def __init__(self, api: Api, device: str | None, threads: int) -> None:
        self._api, self._threads = api, threads
        log, failures = api.load_backends()
        handles = map(api.backend_dev_get, range(api.backend_dev_count()))
        self._devices = {api.backend_dev_name(each).decode(): each for each in handles}
        name = self._choose(device, log, failures)
        self.buffer_type = api.backend_dev_buffer_type(self._devices[name])
        self.handle = self._start(name)
        # BLAS has only products, so the CPU backend does the rest on its memory.
        self.general = self._start("CPU") if self._on_host(name) and name != "CPU" else self.handle
        self.identity = self._identify(name, log)

    def time_us(self, graph: int, handle: int | None = None) -> float:
        """Compute the graph, and return the host's time from submitting it until it was done."""
        compute, handle = self._api.backend_graph_compute, handle or self.handle
        start = time.perf_counter_ns()
        status = compute(handle, graph)
        elapsed_ns = time.perf_counter_ns() - start
        if status:
            raise CellError(Status.FAILED, f"ggml_backend_graph_compute gave the status {status}")
        return elapsed_ns / 1000

    def _on_host(self, name: str) -> bool:
        # The numbers of the device kinds have changed between versions; this has not.
        return bool(self._api.backend_buft_is_host(self._api.backend_dev_buffer_type(self._devices[name])))

    def _choose(self, device: str | None, log: str, failures: Mapping[str, str]) -> str:
        gpus = [name for name in self._devices if not self._on_host(name)]
        broken = [
            f"{file} did not load: {why}." for file, why in failures.items() if _GPU_LIBRARIES.match(file)
        ]
        broken += [f"{line}." for line in log.splitlines() if "failed to initialize" in line]
        if device is None and broken and not gpus:
            raise AutotuneError(f"{broken[0]} Mend that, or pass --device cpu.")
        try:
            return device_named(device or next(iter(gpus), "cpu"), list(self._devices))
        except AutotuneError as error:
            raise AutotuneError(" ".join([str(error), *broken])) from error

    def _start(self, name: str) -> int:
        handle = self._api.backend_dev_init(self._devices[device_named(name, list(self._devices))], None)
        if not handle:
            raise AutotuneError(f"the device {name} could not be opened. Is another program using it?")
        if address := self._procedure(name, b"ggml_backend_set_n_threads"):
            ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)(address)(handle, self._threads)
        return int(handle)

    def _procedure(self, name: str, procedure: bytes) -> int | None:
        registry = self._api.backend_dev_backend_reg(self._devices[name])
        return self._api.backend_reg_get_proc_address(registry, procedure)

    def _features(self, name: str) -> dict[str, str]:
        features: dict[str, str] = {}
        if address := self._procedure(name, b"ggml_backend_get_features"):
            get = ctypes.CFUNCTYPE(ctypes.POINTER(Feature), ctypes.c_void_p)(address)
            for each in get(self._api.backend_dev_backend_reg(self._devices[name])):
                if not each.name:
                    break
                features[each.name.decode()] = each.value.decode()
        return features

    def _identify(self, name: str, log: str) -> Identity:
        api, device, maps = self._api, self._devices[name], Path("/proc/self/maps")
        libraries = _LIBRARIES_OF_NOTE.findall(os.fsdecode(maps.read_bytes())) if maps.exists() else []
        build = (
            f"{api.version().decode()} ({api.commit().decode()})".removesuffix(" (unknown)"),
            self._features(name),
            tuple(sorted(f"{each.name} {each.stat().st_size}" for each in set(map(Path, libraries)))),
        )
        if self._on_host(name):
            host = host_info()
            return Identity(
                name, host.name, host.target.arch, True, host.memory_bytes, host.llc_bytes, "", *build
            )
        card = api.backend_dev_description(device).decode(errors="replace")
        arch, free, total = gpu_arch(name, card, log), ctypes.c_size_t(), ctypes.c_size_t()
        api.backend_dev_memory(device, ctypes.byref(free), ctypes.byref(total))
        llc_bytes = int(str(arch_facts(arch)["arch.llc_bytes"])) or _ASSUMED_LLC_BYTES
        properties = (ctypes.c_char_p * 64)()
        api.backend_dev_get_props(device, properties)
        bus_id = (properties[_DEVICE_ID_SLOT] or b"").decode()
        return Identity(name, card, arch, False, total.value, llc_bytes, bus_id, *build)
