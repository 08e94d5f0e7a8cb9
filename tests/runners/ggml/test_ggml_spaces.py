"""What the shipped spaces mean on cards that are not attached."""

import pytest

from autotune.errors import AutotuneError
from autotune.expr import Version, evaluate
from autotune.runners import with_builds
from autotune.runners.ggml.naming import device_named, gpu_arch
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space
from autotune.table import Tool

LOG = """ggml_cuda_init: found 2 CUDA devices (Total VRAM: 105631 MiB):
  Device 0: NVIDIA H100 80GB HBM3, compute capability 9.0, VMM: yes, VRAM: 81079 MiB
  Device 1: NVIDIA GeForce RTX 5090, compute capability 12.0, VMM: yes, VRAM: 24552 MiB
"""
AMD_LOG = "  Device 0: AMD Instinct MI210, gfx90a:sramecc+:xnack- (0x90a), VMM: no, Wave Size: 64\n"


def test_a_card_gets_the_arch_that_its_backend_logs():
    assert [gpu_arch(name, "", LOG) for name in ("CUDA0", "CUDA1")] == ["sm_90", "sm_120"]
    assert gpu_arch("ROCm0", "", AMD_LOG) == "gfx90a"
    assert gpu_arch("Vulkan0", "Radeon 8060S (RADV GFX1151)", AMD_LOG) == "vulkan-gfx1151"


def test_devices_answer_to_our_names_and_to_ggmls():
    names, wanted = ["ROCm0", "ROCm1", "Vulkan0", "BLAS", "CPU"], ["hip:1", "hip", "Vulkan0", "blas", "cpu"]
    assert [device_named(each, names) for each in wanted] == ["ROCm1", "ROCm0", "Vulkan0", "BLAS", "CPU"]
    with pytest.raises(AutotuneError, match="no device 'cuda:0'"):
        device_named("cuda:0", names)


@pytest.mark.parametrize(
    ("arch", "admitted"),
    [
        ("gfx90a", ["1.7.0", "2.0.1"]),
        ("gfx1201", ["2.0.0", "2.0.1"]),
        ("gfx1100", ["1.7.0", "2.0.0", "2.0.1", None]),
        ("sm_90", []),
    ],
)
def test_rocwmma_attention_is_kept_from_versions_that_break_it(arch, admitted):
    space = load_space("ggml-attention")

    def admits(version):
        toolchain = {"rocwmma": Tool(version and Version.parse(version))}
        return Conditions(space, arch_facts(arch), toolchain).admits(
            space.variants[0], ("f16", 64, 8, 8, 256, 1)
        )

    assert list(filter(admits, ["1.7.0", "2.0.0", "2.0.1", None])) == admitted


@pytest.mark.parametrize(
    ("name", "labels", "variants", "incumbent"),
    [
        ("ggml-products", "master wave64", "master wave64", "master"),
        ("ggml-attention", "master pr", "master pr", "master"),
        ("ggml-attention", "master rocwmma", "rocwmma master", "master"),
        ("ggml-mmq-blas", "blas mmq", "mmq blas", None),
        ("ggml-mmq-blas", "blas mmq stock", "mmq blas stock", "stock"),
    ],
)
def test_the_builds_given_decide_the_variants_and_the_incumbent(tmp_path, name, labels, variants, incumbent):
    space = with_builds(load_space(name), dict.fromkeys(labels.split(), tmp_path))
    assert [each.name for each in space.variants] == variants.split()
    assert (space.incumbent and evaluate(space.incumbent, {})) == incumbent
