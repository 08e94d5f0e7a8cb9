"""hipDeviceProp_t. Its layout is found through hip-python, which was compiled against HIP's own headers."""

import ctypes

import numpy as np

NAME = "Stand-in, not a GPU"
MEMORY_BYTES = 2 << 30
LDS_BYTES = 64 << 10
PROCESSORS = 2


def write(address, arch):
    from hip import hip

    struct = hip.hipDeviceProp_t
    size_bytes = struct().c_sizeof()
    # Each word holds its own number, as two bytes that are also text.
    numbers = np.arange(size_bytes // 4)
    marked = (numbers % 64 + 48 | numbers // 64 + 48 << 8).astype(np.uint32)
    probe = struct.fromObj(marked.ctypes.data)
    ctypes.memset(address, 0, size_bytes)
    fields = {
        "name": NAME.encode(),
        "gcnArchName": arch.encode(),
        "totalGlobalMem": np.uint64(MEMORY_BYTES),
        "warpSize": np.int32(64 if arch.startswith("gfx9") else 32),
        "multiProcessorCount": np.int32(PROCESSORS),
        "l2CacheSize": np.int32(4 << 20),
        "memoryClockRate": np.int32(1_000_000),
        "memoryBusWidth": np.int32(256),
    }
    for name, value in fields.items():
        seen = getattr(probe, name)
        seen = seen.encode() if isinstance(seen, str) else seen
        low, high = (seen if isinstance(seen, bytes) else seen.to_bytes(8, "little"))[:2]
        content = value if isinstance(value, bytes) else value.tobytes()
        ctypes.memmove(address + 4 * (low - 48 + 64 * (high - 48)), content, len(content))
