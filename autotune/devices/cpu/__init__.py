"""The host CPU, on one thread."""

from autotune.devices.cpu.compiler import SystemCompiler
from autotune.devices.plugin import DevicePlugin
from autotune.devices.protocol import Device


def _open_device(index: int, stream: int | None) -> Device:
    from autotune.devices.cpu.device import CpuDevice

    return CpuDevice()


PLUGINS = (
    DevicePlugin(
        name="cpu",
        archs=r"x86-64(-v[234])?|aarch64",
        example_arch="x86-64-v3",
        count=lambda: 1,
        open_device=_open_device,
        open_compiler=SystemCompiler,
        is_gpu=False,
        # Plain host memory, and host memory that CUDA or HIP has pinned.
        dlpack_types=(1, 3, 11),
    ),
)
