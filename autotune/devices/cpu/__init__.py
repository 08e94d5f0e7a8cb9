"""The host CPU, on one thread."""

from autotune.devices.cpu.compiler import SystemCompiler
from autotune.devices.cpu.device import CpuDevice
from autotune.devices.protocol import Compiler, Device, Target


def count() -> int:
    return 1


def open_device(index: int, stream: int | None) -> Device:
    return CpuDevice()


def open_compiler(target: Target) -> Compiler:
    return SystemCompiler(target)
