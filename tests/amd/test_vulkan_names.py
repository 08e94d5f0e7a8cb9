"""The archs of AMD cards under Mesa's Vulkan driver."""

import pytest

from autotune.results.loading import load_results
from autotune.results.model import Cell, Run
from autotune.results.store import Store
from autotune.runners.ggml.naming import gpu_arch
from autotune.space.catalogue import arch_facts
from autotune.table import Variant


@pytest.mark.parametrize(
    ("description", "arch"),
    [
        ("AMD Radeon Graphics (RADV GFX1201)", "vulkan-gfx1201"),
        ("AMD Radeon Graphics (RADV GFX1151)", "vulkan-gfx1151"),
        ("AMD Radeon 8060S Graphics (RADV STRIX_HALO)", "vulkan-gfx1151"),
        ("AMD Radeon Graphics (RADV PHOENIX)", "vulkan-gfx1103"),
        ("AMD Radeon Graphics (RADV GFX1103_R1)", "vulkan-gfx1103"),
        ("AMD Radeon RX 7900 XTX (RADV NAVI31 (LLVM 19.1.7))", "vulkan-gfx1100"),
        ("AMD RADV SIENNA_CICHLID (ACO)", "vulkan-gfx1030"),
        ("AMD Radeon Graphics (RADV NEW_CHIP)", "vulkan-new-chip"),
        ("Intel(R) Arc(tm) A770 Graphics (DG2)", "vulkan-intel-r-arc-tm-a770-graphics"),
    ],
)
def test_the_chip_decides_the_arch(description, arch):
    assert gpu_arch("Vulkan0", description, "") == arch


def test_the_card_has_its_cache_and_none_of_hips_instructions():
    facts = arch_facts("vulkan-gfx1100")
    assert (facts["arch.vendor"], facts["arch.matrix"], facts["arch.llc_bytes"]) == (
        "other",
        "none",
        96 << 20,
    )


def test_a_store_with_the_old_name_opens_under_it(tmp_path):
    old, card = "vulkan-amd-radeon-graphics", {"device": "AMD Radeon Graphics (RADV PHOENIX)"}
    with Store(tmp_path / "r.sqlite", create=True) as store:
        run_id = store.open_run(Run("ggml-paths", old, {"n": "int"}, (Variant("stock"),), fingerprint=card))
        store.add(run_id, [Cell((8,), "stock", (5.0,))])
    [results] = load_results(tmp_path / "r.sqlite", arch=old)
    assert results.run.arch == old and list(results.samples["time"]) == [5.0]
