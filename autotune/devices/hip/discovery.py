"""Find and describe AMD GPUs, or explain why none can be used."""

import ctypes
import os
from pathlib import Path
from typing import Any

from autotune.devices.gpu import list_pci_bus_ids
from autotune.devices.hip import bindings
from autotune.devices.hip.bindings import call
from autotune.devices.protocol import DeviceError, DeviceInfo, Target
from autotune.errors import AutotuneError
from autotune.space.installations import rocm_root, rocm_version

# HIP on Linux reaches every GPU through this file, and each one through its render node.
_KFD = Path("/dev/kfd")
_RENDER_NODES = Path("/dev/dri")
# WSL has this in their place, for a GPU of any vendor.
_DXG = Path("/dev/dxg")
_VISIBILITY = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
_ENVIRONMENT = (
    *("HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK", "HSA_CU_MASK", "ROC_GLOBAL_CU_MASK", "GPU_ENABLE_WGP_MODE"),
    *("HIP_FORCE_DEV_KERNARG", "HIP_LAUNCH_BLOCKING", "AMD_SERIALIZE_KERNEL"),
    *("ROCBLAS_USE_HIPBLASLT", "ROCBLAS_TENSILE_LIBPATH", "ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH"),
)
# The cache size assumed for an unlisted arch is the largest of any card. Too large a guess only costs time,
# whereas too small a guess would leave "cold" weights in the cache.
_UNLISTED_LLC_BYTES = 256 << 20
# The most transfers that memory makes in a cycle of the clock that the driver reports: HBM2, HBM3 and GDDR6.
_TRANSFERS = {
    **dict.fromkeys(("gcn5", "cdna1", "cdna2"), 2),
    **dict.fromkeys(("cdna3", "cdna4"), 4),
    **dict.fromkeys(("rdna2", "rdna3", "rdna4"), 16),
}


def device_count() -> int:
    hip = bindings.load("hip")
    _check_versions(hip)
    try:
        if found := int(call(hip.hipGetDeviceCount)):
            return found
        status = "hipGetDeviceCount: 0"
    except DeviceError as error:
        status = str(error)
    raise AutotuneError(f"There is no usable AMD GPU ({status}). {why_no_device()}")


def arch_of(index: int) -> str:
    return _text(_properties(index).gcnArchName).partition(":")[0]


def describe(index: int, *, driver: str, blas: str) -> DeviceInfo:
    hip, properties = bindings.load("hip"), _properties(index)
    arch, colon, suffix = _text(properties.gcnArchName).partition(":")
    # On RDNA, whose waves have 32 lanes, HIP counts work-group processors of two compute units each.
    paired = properties.warpSize == 32 and os.environ.get("GPU_ENABLE_WGP_MODE") not in ("0", "false")
    target = Target("hip", arch, properties.multiProcessorCount * (2 if paired else 1), colon + suffix)
    runtime, library = _runtime_version(hip), bindings.loaded_library("libamdhip64")
    return DeviceInfo(
        target=target,
        name=_text(properties.name) or f"AMD {arch}",
        memory_bytes=properties.totalGlobalMem,
        # HIP reports the L2 cache, and not the Infinity Cache behind it.
        llc_bytes=max(properties.l2CacheSize, target.facts["arch.llc_bytes"] or _UNLISTED_LLC_BYTES),
        peak_bytes_per_s=_peak_bytes_per_s(properties, target),
        fingerprint={
            "driver": f"{driver} (HIP {runtime})",
            "blas": blas,
            **({"target_features": suffix} if suffix else {}),
            **{name: os.environ[name] for name in _ENVIRONMENT if name in os.environ},
        },
        versions={"hip": runtime, "rocm": rocm_version(library.parents[1]) if library else None},
    )


def pci_bus_id(index: int) -> str:
    return _text(bytes(call(bindings.load("hip").hipDeviceGetPCIBusId, 32, index)))


def pci_bus_ids() -> list[str]:
    try:
        bindings.load("hip")
        library = bindings.loaded_library("libamdhip64")
    except AutotuneError:
        library = min((rocm_root() / "lib").glob("libamdhip64.so*"), default=None)
    runtime = ctypes.CDLL(str(library or "libamdhip64.so"))
    return list_pci_bus_ids(runtime.hipGetDeviceCount, runtime.hipDeviceGetPCIBusId)


def seems_attached() -> bool:
    return _KFD.exists() or _DXG.exists()


def _properties(index: int) -> Any:
    hip = bindings.load("hip")
    try:
        return call(hip.hipGetDeviceProperties, index)
    except TypeError:
        # Before hip-python 10, the caller passes in the struct to fill.
        properties = hip.hipDeviceProp_t()
        call(hip.hipGetDeviceProperties, properties, index)
        return properties


def _peak_bytes_per_s(properties: Any, target: Target) -> float | None:
    """Return an upper bound on the memory bandwidth, which serves to flag impossible times."""
    rate = 0 if properties.integrated else _TRANSFERS.get(target.facts["arch.generation"], 0)
    return rate * properties.memoryClockRate * 1000 * properties.memoryBusWidth / 8 or None


def _runtime_version(hip: Any) -> str:
    try:
        packed = call(hip.hipRuntimeGetVersion)
    except DeviceError as error:
        raise AutotuneError(f"There is no usable AMD GPU ({error}). {why_no_device()}") from error
    return f"{packed // 10**7}.{packed // 10**5 % 100}.{packed % 10**5}"


def _check_versions(hip: Any) -> None:
    """Refuse bindings for another major version of HIP, whose structs and hipBLAS enums differ."""
    major, minor, _ = map(int, _runtime_version(hip).split("."))
    if major < 6:
        raise AutotuneError(f"The installed HIP is {major}.{minor}. Upgrade to ROCm 6 or later.")
    if major != bindings.hip_major():
        raise AutotuneError(
            f"hip-python {bindings.release()} is made for HIP {bindings.hip_major()}, and the installed "
            f"HIP is {major}.{minor}. {bindings.how_to_install(major, minor)}, or set ROCM_PATH to a match."
        )


def why_no_device() -> str:
    hiding = [f"{name}={os.environ[name]!r}" for name in _VISIBILITY if name in os.environ]
    unhide = f"{' and '.join(hiding)} may hide it. Unset that, or correct it." if hiding else ""
    if not _KFD.exists() and _DXG.exists():
        return unhide or (
            f"This is WSL, where the GPU is behind {_DXG}. Install AMD's Windows driver and its ROCm runtime "
            "for WSL, and check that rocminfo lists the card."
        )
    if not _KFD.exists():
        return (
            f"{_KFD} is missing: attach a card and load the amdgpu driver, or start the container with "
            "--device /dev/kfd --device /dev/dri. To tune without a GPU, pass --device cpu."
        )
    for path in (_KFD, *sorted(_RENDER_NODES.glob("renderD*"))):
        if not os.access(path, os.R_OK | os.W_OK):
            return (
                f"You have no permission to use {path}. Run: sudo usermod -aG render,video $USER, and log in "
                "again. In a container, pass --group-add with the file's group."
            )
    return unhide or "Check that rocminfo lists the card, and that this release of ROCm supports it."


def _text(value: str | bytes) -> str:
    return (value if isinstance(value, str) else value.decode(errors="replace")).partition("\0")[0].strip()
