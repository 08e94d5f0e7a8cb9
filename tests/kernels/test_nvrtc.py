"""Every CUDA variant compiles. NVRTC needs no GPU."""

import json
import os
from pathlib import Path

import pytest

from autotune import AutotuneError, build
from autotune.devices import open_compiler
from autotune.devices.protocol import Target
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
    [("sm_90", ["q4_K", "q6_K"]), ("sm_75", ["q2_K"]), ("sm_80", ["iq2_xs"]), ("sm_120", ["mxfp4"])],
)
def test_every_variant_compiles(tmp_path, arch, types):
    conditions = Conditions(SPACE, Target("cuda", arch).facts, {})
    entries = built("qmatmul", arch, tmp_path, type=types, n=[1, 8, 40])
    compiled = {name for each in entries for name in each["variants"]}
    assert compiled == {each.name for each in SPACE.variants if conditions.suits_arch(each)}
    assert {"blas", "dot4_64x64_sk2", "mma_128x64_sk0", "staged_r4s2"} <= compiled


def test_every_type_compiles_into_each_kind_of_kernel(tmp_path):
    entries = built("qmatmul", "sm_90", tmp_path, n=[2, 4096])
    found = {(each["source"], each["defines"]["TYPE_HEADER"]) for each in entries if each["defines"]}
    sources = ["activations.cu", "dequantise.cu", "matvec.cu", "tiled.cu"]
    assert found == {(source, f"{name}.h") for source in sources for name in SPACE.axes[0].values}


def test_the_example_compiles(tmp_path):
    assert sorted(each["defines"]["TILE"] for each in built(EXAMPLE, "sm_90", tmp_path)) == [0, 16, 32]


@pytest.mark.parametrize(
    ("arch", "message"), [("sm_9", "cannot compile for sm_9, only"), ("h100", "not an arch")]
)
def test_an_unknown_arch_is_refused(cli, tmp_path, arch, message):
    done = cli("build", "qmatmul", "--arch", arch, "--out", tmp_path)
    assert done.status == 2
    assert message in done.err
