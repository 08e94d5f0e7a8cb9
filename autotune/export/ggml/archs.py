"""ggml's own tests for an arch, as read at d99724f2."""

import re
from collections.abc import Sequence

from autotune.table import Table

_NAMED = {"sm_70": "VOLTA", "sm_75": "TURING", "sm_80": "AMPERE", "sm_89": "ADA_LOVELACE", "sm_90": "HOPPER"}
# A family's macro stands for its archs only if the export is for all of them.
_FAMILIES = {
    "CDNA1": {"gfx908"},
    "CDNA2": {"gfx90a"},
    "CDNA3": {"gfx942"},
    "CDNA4": {"gfx950"},
    "RDNA3_0": {"gfx1100", "gfx1101", "gfx1102", "gfx1103"},
    "RDNA3_5": {"gfx1150", "gfx1151", "gfx1152", "gfx1153"},
    "RDNA4": {"gfx1200", "gfx1201"},
}
_VULKAN_VENDORS = {
    "AMD": "amd|radeon",
    "NVIDIA": "nvidia|geforce|quadro|tesla",
    "INTEL": "intel|arc",
    "APPLE": "apple",
    "QUALCOMM": "qualcomm|adreno",
}
# The chip, as RADV adds it to the card's name.
_VULKAN_CHIPS = {
    "AMD_GCN": r"polaris\d*|vega\d*",
    "AMD_RDNA1": r"navi1\d|gfx101\d",
    "AMD_RDNA2": r"navi2\d|gfx103\d",
    "AMD_RDNA3": r"navi3\d|gfx11\d\d|strix_halo",
}
# The function that holds each arch's largest mat-vec batch for MUL_MAT_ID. Other archs have no table.
_EXPERT_LIMITS = {
    r"sm_[56]\d": "pascal_older",
    r"sm_(75|8[0-8])": "turing_plus",
    r"gfx12..": "rdna4",
    r"gfx11..": "rdna3",
    r"gfx10..": "rdna1_rdna2",
    r"gfx9(0[8a]|[45].)": "cdna",
    r"gfx(8..|90[0-7])": "gcn",
}


def cc_test(arch: str) -> str:
    """Return the test of `cc` for exactly this arch, or nothing if it is not an NVIDIA or AMD GPU."""
    if amd := re.fullmatch(r"gfx([0-9a-f]{3,4})", arch):
        return f"cc == GGML_CUDA_CC_OFFSET_AMD + 0x{amd[1]}"
    if nvidia := re.fullmatch(r"(sm_([1-9]\d{1,2}))[af]?", arch):
        return f"cc == GGML_CUDA_CC_{_NAMED[nvidia[1]]}" if nvidia[1] in _NAMED else f"cc == {nvidia[2]}0"
    return ""


def arch_tests(tables: Sequence[Table]) -> list[str]:
    """Return tests of which one holds on the tables' cards. One is empty if ggml has none for the arch."""
    archs, found = {table.arch for table in tables}, []
    for table in tables:
        whole = [name for name, members in _FAMILIES.items() if table.arch in members and members <= archs]
        found.append(
            f"GGML_CUDA_CC_IS_{whole[0]}(cc)" if whole else cc_test(table.arch) or _vulkan_test(table)
        )
    return list(dict.fromkeys(found))


def expert_batch_limit(arch: str) -> str:
    """Return the C expression for the arch's present limit, for which its kernels are compiled."""
    found = [name for pattern, name in _EXPERT_LIMITS.items() if re.fullmatch(pattern, arch)]
    return f"get_mmvq_mmid_max_batch_{found[0]}(type)" if found else ""


def _vulkan_test(table: Table) -> str:
    card = f"{table.arch} {table.provenance.get('device', '')}" if table.arch.startswith("vulkan") else ""
    for field, prefix, patterns in (
        ("architecture", "vk_device_architecture::", _VULKAN_CHIPS),
        ("vendor_id", "VK_VENDOR_ID_", _VULKAN_VENDORS),
    ):
        for name, pattern in patterns.items():
            if re.search(rf"\b({pattern})\b", card, re.IGNORECASE):
                return f"device->{field} == {prefix}{name}"
    return ""
