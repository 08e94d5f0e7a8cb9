"""The GPUs that this process may use, from the drivers' own libraries. No context is made on any."""

import ctypes

from autotune.errors import AutotuneError
from autotune.space.installations import rocm_root


class Drivers:
    """For a worker to host. Other programs' builds need no Python bindings, so neither does this."""

    def pci_bus_ids(self, kind: str) -> list[str]:
        """In the order of `cuda:N` or `hip:N`."""
        try:
            return _of_cuda() if kind == "cuda" else _of_hip()
        except (OSError, AttributeError):
            return []


def _of_cuda() -> list[str]:
    driver, count, card, found = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int(), []
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    for index in range(count.value):
        text = ctypes.create_string_buffer(32)
        if not driver.cuDeviceGet(ctypes.byref(card), index):
            driver.cuDeviceGetPCIBusId(text, len(text), card)
        found.append(text.value.decode())
    return found


def _of_hip() -> list[str]:
    from autotune.devices.hip import bindings

    try:
        bindings.load("hip")
        library = bindings.loaded_library("libamdhip64")
    except AutotuneError:
        library = next(iter(sorted((rocm_root() / "lib").glob("libamdhip64.so*"))), None)
    runtime, count, found = ctypes.CDLL(str(library or "libamdhip64.so")), ctypes.c_int(), []
    if runtime.hipGetDeviceCount(ctypes.byref(count)):
        return []
    for index in range(count.value):
        text = ctypes.create_string_buffer(32)
        runtime.hipDeviceGetPCIBusId(text, len(text), index)
        found.append(text.value.decode())
    return found
