"""Select the wave size in hipRTC or clang, and check that the binary has it."""

from autotune.devices.hip.code_object import kernels_in
from autotune.devices.protocol import CompileError, Source, Target


def wave_options(source: Source, target: Target) -> list[str]:
    wanted = source.wave_size or target.wave_size
    if wanted not in target.facts["arch.wave_sizes"]:
        raise CompileError(f"{target.arch} has no wave size {wanted}")
    # Compilers from ROCm 7 on have no macro of their own for it.
    return [f"-DAUTOTUNE_WAVE_SIZE={wanted}", *(["-mwavefrontsize64"] if wanted != target.wave_size else [])]


def checked(binary: bytes, source: Source, target: Target) -> bytes:
    """Return the binary if it has the wanted wave size. A compiler ignores one that it cannot give."""
    wanted = source.wave_size or target.wave_size
    for kernel in kernels_in(binary):
        if kernel.wave_size != wanted:
            raise CompileError(f"{kernel.symbol} was compiled for waves of {kernel.wave_size}, not {wanted}")
    return binary
