"""Every CUDA variant compiles. NVRTC needs no GPU."""

import json
import math
import os
from contextlib import closing
from pathlib import Path

import pytest

from autotune import AutotuneError, build
from autotune.devices import open_compiler
from autotune.devices.protocol import Target
from autotune.family.sources import Sources
from autotune.runners.kernel.compilation import CompilerPool
from autotune.runners.kernel.options import family_of
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space

SPACE = load_space("qmatmul")
EXAMPLE = Path(__file__).parents[2] / "examples" / "transpose" / "transpose.toml"


@pytest.fixture(autouse=True)
def nvrtc():
    try:
        open_compiler(Target("cuda", "sm_90"))
    except AutotuneError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


def built(space, arch, out, **values):
    files = build(space, arch, out, values=values)
    assert all(file.suffix == ".cubin" and file.read_bytes().startswith(b"\x7fELF") for file in files)
    return json.loads((out / "manifest.json").read_text())["files"].values()


@pytest.mark.parametrize(
    ("arch", "types"),
    [("sm_90", ["q6_K"]), ("sm_75", ["q2_K"]), ("sm_80", ["iq2_xs"]), ("sm_120", ["mxfp4"])],
)
def test_every_variant_compiles(tmp_path, arch, types):
    conditions = Conditions(SPACE, Target("cuda", arch).facts, {})
    entries = built(
        "qmatmul", arch, tmp_path, type=types, n=[1, 8, 40, 200] if arch == "sm_90" else [1, 8, 40]
    )
    compiled = {name for each in entries for name in each["variants"]}
    assert compiled == {each.name for each in SPACE.variants if conditions.suits_arch(each)}
    tiles = {"wgmma"} if arch == "sm_90" else {"dot4_64x64_sk2", "mma_128x64_sk0", "staged_r4s2"}
    assert {"blas", *tiles} <= compiled


def test_every_type_compiles_into_each_kind_of_kernel():
    target, family, sources = Target("cuda", "sm_90", 132), family_of(SPACE), Sources()
    units = {
        sources(kernel)
        for name in SPACE.axes[0].values
        for variant in SPACE.variants
        if variant.name in ("staged_r4s2", "mma_32x16_sk8", "blas")
        for kernel in family.plan({"type": name, "m": 999, "k": 4096, "n": 1}, variant.params, target).kernels
    }
    with closing(CompilerPool(target, open_compiler(target).identity, 120)) as pool:
        pool.compile(units, math.inf, lambda *_: None)
    # Activations, mat-vec, tiles and the dequantiser for each type, and the one fix-up.
    assert list(pool.outcomes.values()) == [None] * (4 * len(SPACE.axes[0].values) + 1)


def test_the_example_compiles(tmp_path):
    assert sorted(each["defines"]["TILE"] for each in built(EXAMPLE, "sm_90", tmp_path)) == [0, 16, 32]


def test_the_name_with_an_a_builds_the_same_binaries(tmp_path):
    plain, specific = (build(EXAMPLE, arch, tmp_path / arch) for arch in ("sm_90", "sm_90a"))
    assert [each.read_bytes() for each in specific] == [each.read_bytes() for each in plain] != []


@pytest.mark.parametrize(
    ("arch", "message"), [("sm_9", "cannot compile for sm_9, only"), ("h100", "not an arch")]
)
def test_an_unknown_arch_is_refused(cli, tmp_path, arch, message):
    done = cli("build", "qmatmul", "--arch", arch, "--out", tmp_path)
    assert done.status == 2
    assert message in done.err
