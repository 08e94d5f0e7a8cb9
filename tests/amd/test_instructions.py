"""The catalogue's AMD instructions, against LLVM's own tables."""

import re
import subprocess

import pytest

from autotune.devices.hip.clang import Clang
from autotune.devices.protocol import CompileError, Source, Target
from autotune.space.catalogue import arch_facts, instructions_of, listed_archs, vendor_of
from tests.amd.code_objects import mnemonics
from tests.twin.host import preprocessed

# ggml knows gfx1037, which LLVM compiles as gfx1036.
ARCHS = [arch for arch in listed_archs() if vendor_of(arch) == "amd" and arch != "gfx1037"]
BUILTINS = {name for arch in ARCHS for each in instructions_of(arch) for name in each.builtins}
# clang's front end takes these forms of a neighbouring generation, on which its back end then aborts.
ACCEPTED_WRONGLY = {
    **{arch: {"mfma_i32_16x16x32_i8", "mfma_i32_32x32x16_i8"} for arch in ("gfx908", "gfx90a")},
    **{arch: {"mfma_i32_16x16x16i8", "mfma_i32_32x32x8i8"} for arch in ("gfx942", "gfx950")},
    **{
        arch: {name for name in BUILTINS if name.endswith(("_w32", "_w64"))}
        for arch in ("gfx1200", "gfx1201")
    },
    **{arch: {name for name in BUILTINS if "16x16x16" in name} for arch in ("gfx1250", "gfx1251")},
}


def arguments(instruction, builtin):
    if instruction.unit == "mfma":
        return "{}, {}, {}, 0, 0, 0"
    if builtin == "wmma_i32_16x16x64_iu8":
        return "true, {}, true, {}, {}, false, false"
    if builtin == "wmma_f32_16x16x32_f16":
        return "false, {}, false, {}, 0, {}, false, false"
    if builtin == "sudot4" or (instruction.unit, instruction.input) == ("wmma", "int8"):
        return "true, {}, true, {}, {}, false"
    return "{}, {}, {}" if instruction.unit == "wmma" else "{}, {}, {}, true"


def processors(clang, triple, pattern):
    listing = subprocess.run(
        [clang, f"--target={triple}", "--print-supported-cpus"], capture_output=True, text=True
    )
    return set(re.findall(rf"^\s*({pattern})$", listing.stdout + listing.stderr, re.MULTILINE))


def test_every_arch_that_clang_knows_is_listed(clang):
    assert processors(clang, "amdgcn-amd-amdhsa", "gfx[0-9a-f]+") == set(ARCHS)
    # ggml starts at Maxwell.
    nvidia = {each for each in processors(clang, "nvptx64", r"sm_\d+") if int(each[3:]) >= 50}
    assert nvidia == {arch for arch in listed_archs() if vendor_of(arch) == "nvidia"}


@pytest.mark.parametrize("arch", ["gfx700", "gfx803", "gfx942", "gfx950", "gfx1010", "gfx1201", "gfx1250"])
def test_a_block_may_have_as_much_shared_memory_as_clang_allows(clang, arch):
    text = "__global__ void k(char *at) { __shared__ volatile char all[999999]; all[*at] = 1; }"
    with pytest.raises(CompileError, match=rf"exceeds limit \({arch_facts(arch)['arch.shared_bytes']}\)"):
        Clang(Target("hip", arch), clang).compile(Source("large.cu", text))


@pytest.mark.usefixtures("clang")
@pytest.mark.parametrize("arch", ARCHS)
def test_an_arch_lists_exactly_the_builtins_that_clang_has_for_it(arch):
    text = "\n".join(f"#if __has_builtin(__builtin_amdgcn_{each})\n{each}\n#endif" for each in BUILTINS)
    waves = arch_facts(arch)["arch.wave_sizes"]
    in_clang = {name for wave in waves for name in preprocessed(text, arch, wave).split()}
    assert in_clang - ACCEPTED_WRONGLY.get(arch, set()) == BUILTINS.intersection(
        arch_facts(arch)["arch.instructions"]
    )


@pytest.mark.parametrize("arch", ["gfx906", "gfx90a", "gfx950", "gfx1012", "gfx1103", "gfx1201", "gfx1250"])
def test_each_builtin_becomes_the_instruction_of_its_generations_name(clang, arch):
    instructions = instructions_of(arch)
    lines = [
        f"__global__ void k{i}(void *out) {{ "
        f"auto sum = __builtin_amdgcn_{each.builtins[0]}({arguments(each, each.builtins[0])}); "
        "*(decltype(sum) *)out = sum; }"
        for i, each in enumerate(instructions)
    ]
    found = mnemonics(Clang(Target("hip", arch), clang).compile(Source("all.cu", "\n".join(lines))))
    assert {each.names[-1 if arch == "gfx950" else 0] for each in instructions} <= found
