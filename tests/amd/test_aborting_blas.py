"""The stand-in's BLAS ends the process as rocBLAS does where it lacks the files for an arch."""

import pytest

from autotune.results.loading import load_results
from autotune.shipped import KERNELS

SPACE = """
runner.family = "{family}"
axes.type = {{ kind = "category", values = ["q8_0"] }}
axes.m = {{ kind = "int", values = [65] }}
axes.k = {{ kind = "int", values = [256] }}
axes.n = {{ kind = "int", values = [1, 2, 3, 4, 5, 6, 7] }}
variants = [
    {{ name = "vec", params = {{ kernel = "matvec", rows = 4, split = 2 }}, requires = "n == 1 or n == 7" }},
    {{ name = "blas", params = {{ kernel = "blas" }} }},
]
"""


# The library's first try is on 64 rows, so from 65 it passes, and the variant has to be retired.
@pytest.mark.parametrize(("from_rows", "aborts"), [(1, 1), (65, 5)])
def test_the_sweep_ends_after_few_aborts_with_the_cause_in_one_warning(stand_in, tmp_path, from_rows, aborts):
    (space := tmp_path / "s.toml").write_text(SPACE.format(family=KERNELS / "qmatmul"))
    arguments = "sweep", space, "--out", tmp_path / "r.sqlite"
    done = stand_in.autotune(*arguments, archs=["gfx906"], blas_aborts_from_rows=from_rows)

    assert done.status == 0, done.err
    assert done.launches.count("abort") == aborts
    [warning] = [line for line in done.err.splitlines() if "TensileLibrary" in line]
    assert warning.startswith("warning: blas") and "Illegal seek for GPU arch : gfx906" in warning
    samples = load_results([tmp_path / "r.sqlite"])[0].samples
    timed = samples[samples.status == "ok"]
    assert set(zip(timed.variant, timed.n, strict=True)) == {("vec", 1), ("vec", 7)}
