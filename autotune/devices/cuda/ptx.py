"""Assemble PTX into a cubin with nvJitLink, which needs no driver. NVRTC cannot read PTX."""

import re

from cuda.bindings import nvjitlink

from autotune.devices.protocol import CompileError, Source
from autotune.errors import AutotuneError


def version() -> str | None:
    try:
        return "{}.{}".format(*nvjitlink.version())
    except RuntimeError:
        return None


def assemble(source: Source, arch: str) -> bytes:
    # Code for an arch's own features, as in `.target sm_90a`, must be assembled under that name.
    specific = re.search(rf"^\s*\.target\s+({arch}[af])\b", source.text, re.MULTILINE)
    options = [f"-arch={specific[1] if specific else arch}", "-no-cache"]
    try:
        linker = nvjitlink.create(len(options), options)
    except RuntimeError as error:
        raise AutotuneError("nvJitLink is missing. Run: pip install 'dispatch-autotune[cuda]'") from error
    except nvjitlink.nvJitLinkError as error:
        raise CompileError(f"nvJitLink refuses {options[0]}: {error}") from error
    try:
        text = source.text.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), source.name)
        nvjitlink.complete(linker)
        binary = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, binary)
        return bytes(binary)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker) + 1)
        nvjitlink.get_error_log(linker, log)
        raise CompileError(log.rstrip(b"\0").decode(errors="replace") or str(error)) from error
    finally:
        nvjitlink.destroy(linker)
