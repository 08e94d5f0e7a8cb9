"""Where the stand-in's C functions arrive, inside the process that called them."""

import inspect
import struct
import traceback
from functools import cache

from autotune.family.cache import BinaryCache
from tests.amd.stand_in import blas, blaslt, runtime
from tests.amd.stand_in.machine import Machine, Refusal

LIBRARIES = {"libamdhip64.so": runtime, "libhipblas.so": blas, "libhipblaslt.so": blaslt}
# hipErrorInvalidValue, and HIPBLAS_STATUS_NOT_INITIALIZED.
_FAILED = 1


@cache
def functions(module):
    """Each function with the C types of its arguments."""
    return {
        name: (function, [each.annotation for each in inspect.signature(function).parameters.values()][1:])
        for name, function in vars(module).items()
        if name.startswith("hip")
    }


@cache
def machine():
    # A code object cannot run here, so its source is noted as it passes through the cache.
    get, put = BinaryCache.get, BinaryCache.put

    def noted(binary, source):
        runtime.SOURCES[binary] = source
        return binary

    BinaryCache.get = lambda self, source: noted(get(self, source), source)
    BinaryCache.put = lambda self, source, binary: put(self, source, noted(binary, source))
    return Machine()


def call(name, registers):
    function, types = (functions(runtime) | functions(blas) | functions(blaslt))[name]
    words = struct.unpack(f"{len(types)}Q", registers)
    try:
        return (
            function(machine(), *(kind(word).value or 0 for kind, word in zip(types, words, strict=True)))
            or 0
        )
    except Refusal as refusal:
        machine().last_error = refusal.args[0]
        return refusal.args[0]
    except Exception:
        machine().record("misuse", f"{name}: {traceback.format_exc()}")
        return _FAILED
