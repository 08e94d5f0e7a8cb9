"""Memory that ends at a page which may not be touched, so that a kernel which strays is killed."""

import ctypes
import mmap

import numpy as np

_FENCE_BYTES = 1 << 20


def fenced(size_bytes, alignment):
    """Bytes that end as near to the fence behind them as `alignment` allows. Another fence lies before."""
    padded = -(-size_bytes // alignment) * alignment
    inside = -(-padded // mmap.PAGESIZE) * mmap.PAGESIZE
    whole = np.frombuffer(mmap.mmap(-1, inside + 2 * _FENCE_BYTES, mmap.MAP_PRIVATE), np.uint8)
    for start in (0, _FENCE_BYTES + inside):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(whole.ctypes.data + start), _FENCE_BYTES, 0)
    return whole[_FENCE_BYTES + inside - padded :][:size_bytes]
