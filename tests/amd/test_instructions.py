"""The catalogue's AMD instructions, against LLVM's own tables."""

import pytest

from autotune.devices.hip.clang import Clang
from autotune.devices.protocol import Source, Target
from autotune.space.catalogue import arch_facts, instructions_of, listed_archs, vendor_of
from tests.amd.code_objects import mnemonics
from tests.twin.host import preprocessed

ARCHS = [arch for arch in listed_archs() if vendor_of(arch) == "amd"]
BUILTINS = {name for arch in ARCHS for each in instructions_of(arch) for name in each.builtins}
# clang's front end takes these forms of a neighbouring generation, on which its back end then aborts.
ACCEPTED_WRONGLY = {
    **{arch: {"mfma_i32_16x16x32_i8", "mfma_i32_32x32x16_i8"} for arch in ("gfx908", "gfx90a")},
    **{arch: {"mfma_i32_16x16x16i8", "mfma_i32_32x32x8i8"} for arch in ("gfx942", "gfx950")},
    **{
        arch: {name for name in BUILTINS if name.endswith(("_w32", "_w64"))}
        for arch in ("gfx1200", "gfx1201")
    },
}


def arguments(instruction, builtin):
    if instruction.unit == "mfma":
        return "{}, {}, {}, 0, 0, 0"
    if builtin == "sudot4" or (instruction.unit, instruction.input) == ("wmma", "int8"):
        return "true, {}, true, {}, {}, false"
    return "{}, {}, {}" if instruction.unit == "wmma" else "{}, {}, {}, true"


@pytest.mark.usefixtures("clang")
@pytest.mark.parametrize("arch", ARCHS)
def test_an_arch_lists_exactly_the_builtins_that_clang_has_for_it(arch):
    text = "\n".join(f"#if __has_builtin(__builtin_amdgcn_{each})\n{each}\n#endif" for each in BUILTINS)
    waves = arch_facts(arch)["arch.wave_sizes"]
    in_clang = {name for wave in waves for name in preprocessed(text, arch, wave).split()}
    assert in_clang - ACCEPTED_WRONGLY.get(arch, set()) == BUILTINS.intersection(
        arch_facts(arch)["arch.instructions"]
    )


@pytest.mark.parametrize("arch", ["gfx906", "gfx90a", "gfx950", "gfx1100", "gfx1201"])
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
