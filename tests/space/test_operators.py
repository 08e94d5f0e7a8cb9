"""Matrices as users save them."""

import gzip

import numpy as np
import pytest
from scipy import io, sparse

from autotune.errors import AutotuneError
from autotune.space.catalogue import arch_facts
from autotune.space.loading import load_space
from autotune.space.operators import read_operators
from autotune.space.workload import chosen_workload, with_operators

MATRIX = np.array([[1.5, 0, -2e-30], [0, 0, -1.5]])
BANNER = "%%MatrixMarket matrix coordinate real general\n"
TEXT = BANNER + "% made by hand\n2 3 3\n1 1 1.5\n1 3 -2e-30\n2 3 -1.5\n"
SPACE = """
runner.family = "unused.py"
axes = { m.kind = "int", k.kind = "int", nnz.kind = "int", n.kind = "int" }
workload = [{ operators = ["own.npz/a*"], formulas.n = ["10 * m", "nnz"] }]
"""


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, np.asfortranarray(MATRIX.astype(">f8")))),
        ("a.npz", lambda path: np.savez(path, a=MATRIX)),
        ("a.npz", lambda path: sparse.save_npz(path, sparse.csr_array(MATRIX))),
        ("a.mtx", lambda path: io.mmwrite(path, MATRIX)),
        ("a.mtx", lambda path: io.mmwrite(path, sparse.coo_array(MATRIX))),
        ("a.mtx.gz", lambda path: path.write_bytes(gzip.compress(TEXT.encode()))),
        ("a.mtx", lambda path: path.write_text(TEXT.replace("e-", "D-"), "utf-8-sig", newline="\r\n")),
        ("a.mtx", lambda path: path.write_text(TEXT.replace(" 1.5", "\t+1.5 ") + "\n")),
    ],
)
def test_a_matrix_is_read_with_its_counts(tmp_path, name, save):
    save(tmp_path / name)
    for path in (tmp_path / name, tmp_path):
        [operator] = read_operators(path)
        np.testing.assert_array_equal(operator.matrix, MATRIX)
        assert operator.axes == {"m": 2, "k": 3, "nnz": 3, "unique_abs": 3, "k_used": 2}


def test_a_symmetric_matrix_gets_its_other_half(tmp_path):
    (tmp_path / "a.mtx").write_text(BANNER.replace("general", "symmetric") + "2 2 2\n1 1 4\n2 1 3\n")
    assert read_operators(tmp_path / "a.mtx")[0].matrix.tolist() == [[4, 3], [3, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("1 1.5", "1 1,5"), "line 4: '1 1 1,5'"),
        (TEXT.replace("2 3 3", "2 3 4"), "announces 4 entries and has 3"),
        (TEXT.replace("1 1 1.5", "0 1 1.5"), "cannot read it"),
        (TEXT.replace("2 3 3", "900000 900000 3"), "at most 16,777,216 entries"),
        (TEXT.replace("real", "complex"), "must be real"),
        ("1,2\n3,4\n", "opens with %%MatrixMarket"),
        (TEXT.encode("utf-16"), "in UTF-8"),
        (np.zeros((2, 2)), "all zeros"),
        (np.array([[np.nan, 1]]), "not finite"),
        (np.ones(3), "two dimensions"),
        (np.array([["1"]]), "real numbers"),
        (np.array([[{}]]), "cannot read it"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, message):
    path = tmp_path / "a.npy"
    if isinstance(content, str):
        path.write_text(content)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        np.save(path, content)
    with pytest.raises(AutotuneError, match=f"a.npy: .*{message}"):
        read_operators(path)


def test_operators_set_their_axes_and_a_users_replace_the_spaces(tmp_path, caplog):
    np.savez(tmp_path / "own.npz", a1=np.eye(4), b1=np.eye(5))
    np.savez(tmp_path / "given.npz", first=MATRIX, twice=2 * MATRIX)
    (tmp_path / "space.toml").write_text(SPACE)
    space, facts = load_space(tmp_path / "space.toml"), arch_facts("sm_90")
    assert list(chosen_workload(space, facts, None, {})) == [(4, 4, 4, 40), (4, 4, 4, 4)]

    space = with_operators(space, [tmp_path / "given.npz"])
    assert list(chosen_workload(space, facts, None, {})) == [(2, 3, 3, 20), (2, 3, 3, 3)]
    np.testing.assert_array_equal(space.problem((2, 3, 3, 20))["operator"].matrix, MATRIX)
    assert "twice has the sizes and counts of first" in caplog.text
    with pytest.raises(AutotuneError, match="the operators set m"):
        chosen_workload(space, facts, None, {"m": [3]})
    with pytest.raises(AutotuneError, match="qmatmul has none"):
        with_operators(load_space("qmatmul"), [tmp_path / "given.npz"])
