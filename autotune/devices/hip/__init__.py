"""AMD GPUs, through hip-python: the HIP runtime, hipRTC and hipBLAS. clang alone is enough to compile."""

import os
from dataclasses import asdict

from autotune.devices.hip import discovery
from autotune.devices.hip.clang import Clang, find_clang
from autotune.devices.hip.code_object import kernels_in
from autotune.devices.hip.hiprtc import Hiprtc
from autotune.devices.hip.sensors import AmdSmi
from autotune.devices.plugin import DevicePlugin, MonitorSpec
from autotune.devices.protocol import Compiler, Device, Target
from autotune.errors import AutotuneError


def _open_device(index: int, stream: int | None) -> Device:
    from autotune.devices.hip.device import HipDevice

    return HipDevice(index, stream)


def _open_compiler(target: Target) -> Compiler:
    """Return hipRTC if it knows the arch, or else clang. AUTOTUNE_CLANG names a clang to use in any case."""
    if named := os.environ.get("AUTOTUNE_CLANG"):
        try:
            return Clang(target, named)
        except AutotuneError as error:
            raise AutotuneError(f"AUTOTUNE_CLANG: {error} Correct it or unset it.") from error
    try:
        return Hiprtc(target)
    except AutotuneError as without_hiprtc:
        try:
            return find_clang(target)
        except AutotuneError as without_clang:
            raise AutotuneError(
                f"Neither hipRTC nor clang can compile for {target.arch}{target.arch_suffix}. "
                f"{without_hiprtc} {without_clang}"
            ) from without_clang


def _compiler_notes(target: Target) -> dict[str, str]:
    try:
        Hiprtc(target)
    except AutotuneError as error:
        return {"hipRTC": f"not used. {error}"}
    return {"hipRTC": "not used, because AUTOTUNE_CLANG is set"} if os.environ.get("AUTOTUNE_CLANG") else {}


PLUGINS = (
    DevicePlugin(
        name="hip",
        archs=r"gfx[0-9][0-9a-f]{2,3}(:sramecc[+-])?(:xnack[+-])?",
        example_arch="gfx90a",
        count=discovery.device_count,
        open_device=_open_device,
        open_compiler=_open_compiler,
        seems_attached=discovery.seems_attached,
        pci_vendor=0x1002,
        pci_bus_ids=discovery.pci_bus_ids,
        monitor=MonitorSpec(AmdSmi, "amdsmi", "pip install /opt/rocm/share/amd_smi"),
        compiler_notes=_compiler_notes,
        fragile_blas={"default": "hipBLAS", "lt": "hipBLASLt"},
        aliases=("rocm",),
        dlpack_types=(10,),
        describe_binary=lambda binary: {"kernels": [asdict(each) for each in kernels_in(binary)]},
    ),
)
