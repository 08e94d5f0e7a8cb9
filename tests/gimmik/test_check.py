"""`autotune check` on tables of generated kernels."""

from dataclasses import replace

import numpy as np
import pytest

from autotune import FitOptions, SweepOptions, check_table, fit, sweep_space
from autotune.family import Generated
from autotune.shipped import KERNELS, SPACES
from autotune.table import Leaf


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A user's operator, and a table for it that records one problem to time again."""
    folder = tmp_path_factory.mktemp("tuned")
    np.save(folder / "a.npy", [[1.5, 0, -2], [0.25, 1 / 3, 2]])
    values = {"n": [2000], "dtype": ["float64"], "beta": [0]}
    options = SweepOptions(device="cpu", operators=[folder / "a.npy"], values=values)
    results = sweep_space("gimmik", folder / "results.sqlite", options)
    table = fit(results, FitOptions()).table
    problem = results.samples[list(results.run.axes)].values.tolist()[0]
    provenance = {**table.provenance, "sentinels": [{"problem": problem, "times": {"blas": 1}}]}
    return folder / "a.npy", replace(table, root=Leaf(("blas",)), provenance=provenance)


def test_a_users_operator_is_timed_again_only_if_it_is_given(tuned):
    operator, table = tuned
    without = check_table(table, device="cpu")
    assert without.passed and without.retimed == 0
    assert without.unchecked == (
        "1 of the 1 problems beside thresholds: give their matrices with --operators",
    )
    given = check_table(table, device="cpu", operators=[operator])
    assert given.passed and given.retimed == 1 and not given.unchecked


def test_other_operators_in_the_workload_make_no_table_stale(tuned, tmp_path):
    text = (SPACES / "gimmik.toml").read_text().replace("../kernels", KERNELS.as_posix())
    assert "/*-p2-*" in text
    (tmp_path / "gimmik.toml").write_text(text.replace("/*-p2-*", "/tri-p3-*"))
    assert check_table(tuned[1], tmp_path / "gimmik.toml", device="none").stale == ()


def test_another_release_of_the_generator_does(tuned, monkeypatch):
    original = Generated.__init__
    monkeypatch.setattr(Generated, "__init__", lambda self, *given: original(self, *given[:3], "5.0"))
    assert check_table(tuned[1], device="none").stale == ("the source of c/cstream has changed",)
