"""`batched_matmul` compiles without a GPU, to the instructions that its variants promise."""

import json
import os
import subprocess
import sys

import pytest

from autotune import AutotuneError, build
from autotune.devices import open_compiler
from autotune.devices.protocol import Target
from tests.kernels.batched_matmul.cases import NAME, problem_of, variants_for
from tests.kernels.batched_matmul.code_objects import check


def built(arch, problem, out):
    build(NAME, arch, out, values={axis: [value] for axis, value in problem.items()})
    return binaries_in(out, arch, problem)


def binaries_in(out, arch, problem):
    files = json.loads((out / "manifest.json").read_text())["files"]
    names = {name for entry in files.values() for name in entry["variants"]}
    assert names == variants_for(arch, problem).keys() - {"blas", "blaslt"}
    return {entry["variants"][0]: (out / file).read_bytes() for file, entry in files.items()}


@pytest.mark.parametrize(
    ("arch", "type_name", "kernels"),
    [("gfx908", "f16", 6), ("gfx950", "int8", 6), ("gfx1201", "f16", 4), ("gfx1250", "int8", 3)],
)
def test_amd_code_has_its_instruction_and_no_spills(clang, monkeypatch, tmp_path, arch, type_name, kernels):
    monkeypatch.setenv("AUTOTUNE_CLANG", clang)
    problem = problem_of(type_name, 7, 13, 37, 99)
    binaries = built(arch, problem, tmp_path)
    assert len(binaries) == kernels
    for name, binary in binaries.items():
        check(binary, arch, name, problem)


def test_hiprtc_keeps_wmma_out_of_the_branch_that_drops_rows(clang, rocm, tmp_path):
    problem = problem_of("int8", 19, 22, 37, 99)
    # A process of its own, since hip-python keeps the first ROCm that it loads.
    command = [sys.executable, "-m", "autotune", "build", NAME, "--arch", "gfx1100", "--out", tmp_path]
    command += [f"--set={axis}={value}" for axis, value in problem.items()]
    subprocess.run(command, env=os.environ | {"ROCM_PATH": str(rocm), "AUTOTUNE_CLANG": ""}, check=True)
    for name, binary in binaries_in(tmp_path, "gfx1100", problem).items():
        check(binary, "gfx1100", name, problem)


@pytest.mark.parametrize(
    ("arch", "type_name", "sizes", "kernels"),
    [
        ("sm_75", "int8", (7, 13, 37), 3),
        ("sm_90", "int8", (7, 13, 37), 3),
        ("sm_90", "f16", (7, 13, 37), 3),
        ("sm_90", "f16", (19, 20, 37), 6),
    ],
)
def test_nvidia_variants_that_differ_in_their_launch_share_a_binary(
    tmp_path, arch, type_name, sizes, kernels
):
    try:
        open_compiler(Target("cuda", arch))
    except AutotuneError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    assert len(built(arch, problem_of(type_name, *sizes, 99), tmp_path)) == kernels
