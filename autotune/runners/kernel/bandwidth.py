"""The speed of a copy within the device's memory."""

import statistics

from autotune.devices.protocol import Device, OutOfMemoryError

_LEAST_BYTES = {"cpu": 64 << 20, "cuda": 512 << 20, "hip": 512 << 20}
_SAMPLES = 5


def copy_bytes_per_s(device: Device) -> float | None:
    """Bytes read and bytes written both count. The blocks are too large for the last-level cache."""
    info = device.info
    size_bytes = min(max(_LEAST_BYTES[info.target.kind], 2 * info.llc_bytes), info.memory_bytes // 16)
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
