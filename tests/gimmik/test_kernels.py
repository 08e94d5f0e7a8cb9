"""The generated kernels compile for each GPU, and give the product where they can be run."""

import json
import os

import numpy as np
import pytest

from autotune import AutotuneError, load_table
from autotune.devices import open_compiler
from autotune.devices.hip.code_object import kernels_in
from autotune.devices.protocol import CompileError, Source
from autotune.family.sources import Sources
from autotune.results.loading import load_results
from autotune.runners.kernel.options import family_of
from autotune.runtime import Dispatcher
from tests.gimmik.cases import OPERATORS, SPACE, kernels_for, problem_of, target_of

FAMILY = family_of(SPACE)


def sources(problem, arch):
    plans = (FAMILY.plan(problem, each.params, target_of(arch)) for each in kernels_for(problem, arch))
    return [Sources()(plan.kernels[0]).written() for plan in plans]


@pytest.fixture
def nvidia():
    try:
        compiler = open_compiler(target_of("sm_90"))
        compiler.compile(Source("empty.ptx", ".version 8.0\n.target sm_90\n.address_size 64\n"))
    except AutotuneError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    return compiler


@pytest.mark.parametrize(
    ("generator", "dtype", "count"), [("ptx", "float64", 16), ("ptx", "float32", 8), ("cuda", "float32", 7)]
)
def test_every_nvidia_kernel_compiles_under_its_plain_name(nvidia, generator, dtype, count):
    binaries = [
        nvidia.compile(each) for each in sources(problem_of("tri-p2-M0", generator, dtype, 1), "sm_90")
    ]
    assert len(set(binaries)) == count
    assert all(each.startswith(b"\x7fELF") and b"\0gimmik_mm\0" in each for each in binaries)


def test_bad_ptx_gives_the_assemblers_message(nvidia):
    text = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry f() { frobnicate; }\n"
    with pytest.raises(CompileError, match="frobnicate"):
        nvidia.compile(Source("bad.ptx", text))


@pytest.mark.parametrize(
    ("arch", "wave_size", "operator", "dtype", "beta"),
    [
        ("gfx90a", 64, "tri-p2-M0", "float64", 1),
        ("gfx942", 64, "quad-p3-M132", "float64", 0),
        ("gfx1100", 32, "tet-p2-M460", "float32", 0),
    ],
)
def test_every_hip_kernel_compiles_with_the_archs_wave_size(clang, arch, wave_size, operator, dtype, beta):
    compiler, problem = open_compiler(target_of(arch)), problem_of(operator, "hip", dtype, beta)
    kernels = [each for source in sources(problem, arch) for each in kernels_in(compiler.compile(source))]
    assert len(kernels) == 10 + 4 * beta
    assert {(each.symbol, each.wave_size, each.argument_bytes) for each in kernels} == {
        ("gimmik_mm", wave_size, (4, 8, 4, 8, 4))
    }


def test_the_reference_is_the_product_of_the_inputs():
    problem = problem_of("pri-p2-M3", "c", beta=1, n=300)
    given = FAMILY.inputs(problem)
    expected = OPERATORS["pri-p2-M3"].matrix @ given["b"].expand() + given["c"].expand()
    np.testing.assert_allclose(FAMILY.reference(problem, given)["c"].expand(), expected, atol=1e-13)


def test_tune_times_a_users_operator_on_the_cpu(cli, tmp_path):
    # The second row and the last column are empty.
    np.save(tmp_path / "a.npy", [[1.5, 0, -2, 0], [0, 0, 0, 0], [1e-5, 1 / 3, 2, 0]])
    done = cli(
        *("tune", "gimmik", "--device", "cpu", "--operators", tmp_path / "a.npy", "--set", "n=20000"),
        *("--out", tmp_path, "--format", "gimmik-python", "--json"),
    )
    assert done.status == 0, done.err
    summary = json.loads(done.out)
    [results] = load_results([summary["results"]])
    cells = results.samples.drop_duplicates(["dtype", "beta", "variant"])
    assert list(cells["status"]) == ["ok"] * 8
    assert set(cells[["m", "k", "nnz", "unique_abs", "k_used"]].itertuples(index=False)) == {(3, 4, 5, 5, 3)}

    best = results.samples.groupby(["dtype", "beta", "variant"])["time"].median().groupby(level=[0, 1]).min()
    moved = [(3 + 3 + 3 * beta) * 20000 * np.dtype(dtype).itemsize for dtype, beta in best.index]
    shares = moved / (best * 1e-6) / results.run.copy_bytes_per_s
    assert summary["efficiency"]["best_minimum"] == pytest.approx(shares.min())
    assert summary["efficiency"]["best_geomean"] == pytest.approx(np.exp(np.log(shares).mean()))
    assert "bandwidth efficiency" in cli("eval", summary["table"], summary["results"]).out

    assert load_table(summary["table"]).provenance["options"]["derived_features"] is False
    with pytest.raises(AutotuneError, match="each made for one matrix"):
        Dispatcher(summary["table"], device="cpu")


def test_every_kernel_passes_its_check_on_a_gpu(cli, gpu, tmp_path):
    np.save(tmp_path / "a.npy", OPERATORS["quad-p2-M0"].matrix)
    store = tmp_path / "results.sqlite"
    done = cli(
        *("sweep", "gimmik", "--device", gpu, "--operators", tmp_path / "a.npy", "--set", "n=20000"),
        *("--out", store),
    )
    assert done.status == 0, done.err
    [results] = load_results([store])
    assert set(results.samples["status"]) == {"ok"}
    assert results.samples["variant"].nunique() > 10


@pytest.mark.parametrize(
    ("change", "message"),
    [({"n": 513}, "--set aligned=0"), ({"beta": 2}, "0 or 1"), ({"nnz": 7, "operator": None}, "--operators")],
)
def test_a_problem_that_cannot_be_run_is_refused(change, message):
    problem = {key: each for key, each in (problem_of("tri-p2-M0", "c") | change).items() if each is not None}
    with pytest.raises(AutotuneError, match=message):
        FAMILY.arrays(problem)
