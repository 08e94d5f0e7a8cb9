"""A real ggml whose BLAS misbehaves in one way for each variant."""

import math
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from autotune import AutotuneError
from autotune.runners import open_runner, with_builds
from autotune.runners.ggml.api import Api
from autotune.runners.ggml.files import BuildFiles
from autotune.space.loading import load_space

SPACE = """
runner = {{ kind = "ggml", threads = 1, builds.ggml = "{build}" }}
timing = {{ limit_s = 3, weights = "{weights}" }}
axes.type = {{ kind = "category", values = ["f32"] }}
axes.m = {{ kind = "int", values = [128] }}
axes.k = {{ kind = "int", values = [256] }}
axes.n = {{ kind = "int", values = [40, 48] }}
"""
VARIANT = """
[[variants]]
name = "{fault}"
params.build = "ggml"
params.device = "BLAS"
params.force = true
params.env = {{ LD_PRELOAD = "{library}", FAULT = "{fault}", CALL_LOG = "{log}" }}
"""


@pytest.fixture
def space_with(llama_cpp, tmp_path):
    library, source = tmp_path / "faulty_blas.so", Path(__file__).with_name("faulty_blas.c")
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)

    def write(*faults, weights="cold"):
        variants = [VARIANT.format(fault=each, library=library, log=tmp_path / "calls") for each in faults]
        path = tmp_path / "faulty.toml"
        path.write_text(SPACE.format(build=llama_cpp, weights=weights) + "".join(variants))
        return path

    return write


def test_each_kind_of_wrong_output_is_caught(space_with):
    causes = {
        "short_rows": "mean square error",
        "wrong_row": "mean square error",
        "one_off": "one value",
        "one_unwritten": "not written",
        "overrun": "past the end of the output",
        "underrun": "before the start of the output",
        "vandal": "changed its input src1",
        "past_weights": "past the end of src0",
        "first_only": "on its second launch",
    }
    space = with_builds(load_space(space_with("none", *causes)), {})
    with closing(open_runner(space, None)) as runner:
        failures = runner.prepare(("f32", 128, 256, 40), space.variants, math.inf)
    assert failures.keys() == causes.keys()
    for name, cause in causes.items():
        assert (failures[name].status, cause in failures[name].detail) == ("wrong", True), failures[name]


def test_a_variant_that_stops_working_after_its_check_is_wrong(space_with, cli, stored, tmp_path):
    cli("sweep", space_with("none", "stops_when_timed"), "--set", "n=40", "--out", tmp_path / "r.sqlite")
    found = {(row["variant"], row["status"]) for row in stored(tmp_path / "r.sqlite")}
    assert found == {("none", "ok"), ("stops_when_timed", "wrong")}


def test_a_build_needs_only_the_functions_that_the_space_calls(llama_cpp):
    api = Api(BuildFiles.find(llama_cpp))
    assert not vars(api).keys() & {"flash_attn_ext_set_prec", "mul_mat"}
    # The pinned build is older than this function.
    assert api.mul_mat and not api.has("prec_set_acc")
    with pytest.raises(AutotuneError, match="no ggml_prec_set_acc, which this space needs"):
        api.prec_set_acc(None, 0)


def test_a_crash_or_a_hang_costs_one_cell(space_with, cli, stored, tmp_path):
    assert cli("sweep", space_with("crash", "hang"), "--out", tmp_path / "r.sqlite").status == 0
    assert {(row["variant"], row["n"], row["status"]) for row in stored(tmp_path / "r.sqlite")} == {
        ("crash", "40", "crashed"),
        ("hang", "40", "timeout"),
        ("crash", "48", "ok"),
        ("hang", "48", "ok"),
    }


@pytest.mark.parametrize("weights", ["cold", "warm"])
def test_cold_nodes_each_read_their_own_weights_and_warm_ones_share(
    space_with, tmp_path, monkeypatch, weights
):
    # Long enough for the most nodes, however slow the machine.
    monkeypatch.setattr("autotune.runners.ggml.runner._HOST_SAMPLE_US", 10**9)
    space = with_builds(load_space(space_with("none", weights=weights)), {})
    with closing(open_runner(space, None)) as runner:
        assert not runner.prepare(("f32", 32, 64, 2), space.variants, math.inf)
        (tmp_path / "calls").unlink()
        runner.sample(space.variants[0], math.inf)
    addresses = (tmp_path / "calls").read_text().split()
    # A take during which the thread was preempted is repeated.
    calls_a_take, copies = (64, 64) if weights == "cold" else (128, 1)
    assert len(addresses) % calls_a_take == 0 and len(set(addresses)) == copies
