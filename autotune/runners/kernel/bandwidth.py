"""The speed of a copy within the device's memory."""

import statistics

from autotune.devices.protocol import Device, OutOfMemoryError

_LEAST_CPU_BYTES, _LEAST_GPU_BYTES = 64 << 20, 512 << 20
_SAMPLES = 5


def copy_bytes_per_s(device: Device) -> float | None:
    """Return the bytes read plus written in a second, on blocks too large for the last-level cache."""
    info = device.info
    least_bytes = _LEAST_GPU_BYTES if info.target.is_gpu else _LEAST_CPU_BYTES
    size_bytes = min(max(least_bytes, 2 * info.llc_bytes), info.memory_bytes // 16)
    try:
        source = device.allocate(2 * size_bytes)
    except OutOfMemoryError:
        return None
    try:
        device.fill(source, 0x5A, 2 * size_bytes)
        times_us = [
            device.time_us(lambda: device.copy(source + size_bytes, source, size_bytes))
            for _ in range(1 + _SAMPLES)
        ]
    finally:
        device.synchronize()
        device.free(source)
    time_us = statistics.median(times_us[1:])
    return 2e6 * size_bytes / time_us if time_us > 0 else None
