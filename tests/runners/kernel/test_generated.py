"""Sources that a family writes when they are compiled."""

import pytest

from autotune.devices.cpu.compiler import SystemCompiler
from autotune.devices.cpu.host import host_info
from autotune.devices.protocol import CompileError
from autotune.family import Generated, Kernel
from autotune.family.cache import CachingCompiler
from autotune.family.sources import Sources

WRITTEN = []


def write(divisor):
    WRITTEN.append(divisor)
    return f"int f(void) {{ return {10 // divisor} + MORE; }}"


def source(divisor):
    return Sources()(Kernel(Generated("f.c", write, (divisor,)), "f", {"MORE": 1}))


def test_a_recipe_is_written_once_and_a_text_is_compiled_once(monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path))
    compiled, original = [], SystemCompiler.compile
    monkeypatch.setattr(
        SystemCompiler, "compile", lambda *given: compiled.append(given[1]) or original(*given)
    )
    WRITTEN.clear()
    binaries = [CachingCompiler(host_info().target).compile(source(each)) for each in (4, 5, 4, 2)]
    assert WRITTEN == [4, 5, 2] and len(compiled) == 2
    assert binaries[0] == binaries[1] == binaries[2] != binaries[3]


def test_a_generators_fault_is_that_kernels_compile_error():
    with pytest.raises(CompileError, match=r"f\.c could not be generated: ZeroDivisionError"):
        source(0).written()
    with pytest.raises(ValueError, match="top level"):
        Generated("f.c", lambda: "")
