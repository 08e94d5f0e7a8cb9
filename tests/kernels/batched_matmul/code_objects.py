"""What an AMD code object of `batched_matmul` must hold."""

import re

from tests.amd.code_objects import disassembly, metadata, mnemonics
from tests.amd.machine_code import LDS_SHUFFLES

# From the ISA manuals, for int8 and for f16. CDNA3 put the number of blocks into the names.
_MULTI_BLOCK = {
    "mfma_4x4x4_16b": ("v_mfma_i32_4x4x4{}i8", "v_mfma_f32_4x4x4{}f16"),
    "mfma_16x16x4_4b": ("v_mfma_i32_16x16x4{}i8", "v_mfma_f32_16x16x4{}f16"),
    "mfma_32x32x4_2b": ("v_mfma_i32_32x32x4{}i8", "v_mfma_f32_32x32x4{}f16"),
}
_WMMA = "v_wmma_i32_16x16x16_iu8", "v_wmma_f32_16x16x16_f16"
_DEEP_WMMA = "v_wmma_i32_16x16x64_iu8", "v_wmma_f32_16x16x32_f16"


def _matrix_instruction(arch, name, problem):
    is_f16, renamed, k = problem["type"] == "f16", arch in ("gfx942", "gfx950"), problem["k"]
    if forms := _MULTI_BLOCK.get(kind := name.rpartition("_")[0]):
        return forms[is_f16].format(f"_{kind.rpartition('_')[2]}_" if renamed else "")
    if name.startswith("wmma"):
        return (_DEEP_WMMA if arch == "gfx1250" else _WMMA)[is_f16]
    if not renamed:
        return ("v_mfma_i32_16x16x16i8", "v_mfma_f32_16x16x16f16")[is_f16]
    depth = 16 if is_f16 else 32
    depth *= 2 if arch == "gfx950" and k > depth else 1
    return f"v_mfma_f32_16x16x{depth}_f16" if is_f16 else f"v_mfma_i32_16x16x{depth}_i8"


def check(binary, arch, name, problem):
    [kernel] = metadata(binary)["amdhsa.kernels"]
    assert kernel[".wavefront_size"] == (64 if arch.startswith("gfx9") or name.endswith("_w64") else 32)
    # All of its LDS is what the launch asks for.
    for key in (
        "vgpr_spill_count",
        "sgpr_spill_count",
        "private_segment_fixed_size",
        "group_segment_fixed_size",
    ):
        assert kernel[f".{key}"] == 0, key
    used = mnemonics(binary)
    assert not used & LDS_SHUFFLES
    assert used & {"global_load_dwordx4", "global_load_b128"}
    assert used & {"global_store_dwordx4", "global_store_b128"}
    matrix = {each for each in used if each.startswith(("v_mfma", "v_wmma"))}
    if name.startswith("plain"):
        dot = "dot2" if problem["type"] == "f16" else "dot4"
        assert not matrix and any(dot in each for each in used) == (arch != "gfx900")
    else:
        assert matrix == {_matrix_instruction(arch, name, problem)}
        # A matrix instruction reads every lane. The one mask that may precede it is that of the loop over
        # strips, which takes whole waves.
        arithmetic = re.search(r"s_barrier.*v_(mfma|wmma)", disassembly(binary), re.DOTALL)[0]
        assert len(re.findall(r"v_cmpx|s_and_saveexec", arithmetic)) == 1
