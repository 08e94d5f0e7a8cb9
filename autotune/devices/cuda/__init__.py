"""NVIDIA GPUs, through the driver API, NVRTC, cuBLAS and NVML."""

import ctypes
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from autotune.devices.cuda.sensors import Nvml
from autotune.devices.gpu import list_pci_bus_ids
from autotune.devices.plugin import DevicePlugin, MonitorSpec
from autotune.errors import AutotuneError

# Either file shows that a driver is installed. WSL has no device file, and has the library instead.
_DRIVER_FILES = (Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so.1"))


def _module(name: str) -> ModuleType:
    """Import one of this package's modules that need NVIDIA's bindings."""
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        raise AutotuneError(
            "NVIDIA's Python bindings are missing. Run: pip install 'dispatch-autotune[cuda]'"
        )
    return import_module(f"{__name__}.{name}")


def _pci_bus_ids() -> list[str]:
    driver, card = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()

    def write_id(text: object, size: int, index: int) -> None:
        if not driver.cuDeviceGet(ctypes.byref(card), index):
            driver.cuDeviceGetPCIBusId(text, size, card)

    return [] if driver.cuInit(0) else list_pci_bus_ids(driver.cuDeviceGetCount, write_id)


PLUGINS = (
    DevicePlugin(
        name="cuda",
        archs=r"sm_[0-9]+[a-z]?",
        example_arch="sm_80",
        count=lambda: _module("device").device_count(),
        open_device=lambda index, stream: _module("device").CudaDevice(index, stream),
        open_compiler=lambda target: _module("compiler").Nvrtc(target),
        seems_attached=lambda: any(each.exists() for each in _DRIVER_FILES),
        pci_vendor=0x10DE,
        pci_bus_ids=_pci_bus_ids,
        monitor=MonitorSpec(Nvml, "pynvml", "pip install nvidia-ml-py"),
        # Device memory and managed memory.
        dlpack_types=(2, 13),
        dlpack_default_stream=1,
    ),
)
