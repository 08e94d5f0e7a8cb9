import json

import pytest

from autotune.expr import parse
from autotune.table import Axis, Leaf, Split, Table, Variant, save_table

AXES = (Axis("type", "category", values=("q4_K", "1")), Axis("n", "int", 1, 2048))


@pytest.fixture
def select(cli, tmp_path):
    def run(*arguments, problems=None, axes=AXES):
        variants = (Variant("vec", parse("n <= 8")), Variant("tile"), Variant("blas"))
        root = Split("n", 128, Leaf(("vec", "tile", "blas")), Leaf(("blas", "tile")))
        save_table(Table("toy", "sm_90", axes, variants, root, ("tile",)), tmp_path / "t.json")
        if problems is not None:
            (tmp_path / "p.csv").write_bytes(problems.encode())
            arguments += ("--problems", tmp_path / "p.csv")
        return cli("select", tmp_path / "t.json", *arguments)

    return run


def test_the_choice_comes_first_and_then_why(select):
    out = select("type=q4_K", "n=16").out
    assert out.splitlines()[0] == "tile"
    assert "n = 16 <= 128" in out
    assert "vec: requires n <= 8" in out


def test_an_unmeasured_problem_says_what_applied(select):
    assert "(1 to 2048)" in (beyond := select("type=q4_K", "n=9999").out)
    assert "the nearest measured sizes decide" in beyond
    unknown = select("type=q4_k", "n=1")
    assert "the best overall ranking" in unknown.out
    assert "Did you mean 'q4_K'?" in unknown.err


@pytest.mark.parametrize(
    "text",
    [
        "type,n\nq4_K,16\n1,1024\nq4_K,16\n",
        "\ufeffMy problems\r\n\r\nN;note;Type\r\n16;x;q4_K\r\n\r\n1024,0;y;1\r\n16;;q4_K\r\n",
    ],
)
def test_a_file_gives_one_whole_ranking_a_row(select, text):
    small, large = ["tile", "blas", "vec"], ["blas", "tile"]
    assert json.loads(select("--json", problems=text).out) == [small, large, small]


def test_a_file_may_have_one_column_or_no_rows(select):
    assert [each[0] for each in json.loads(select("--json", problems="n\n1\n999\n", axes=AXES[1:]).out)] == [
        "vec",
        "blas",
    ]
    assert json.loads(select("--json", problems="type,n\n").out) == []


@pytest.mark.parametrize(
    ("arguments", "problems", "message"),
    [
        ([], None, "type=... n=..."),
        (["n=1"], None, "needs a value for type"),
        (["type=q4_K", "n=1.5"], None, "must be an integer"),
        (["type=q4_K", "n", "1"], None, "AXIS=VALUE"),
        (["type=q4_K", "n=1", "n=2"], None, "twice"),
        ([], "n,m\n1,2\n", "needs a column type"),
        ([], "type,n\nq4_K,1\nq4_K,many\n", "line 3, column n"),
        ([], "type,n\n,1\n", "line 2, column type: it is empty"),
        ([], "q4_K,1\n", "no header"),
    ],
)
def test_a_mistake_gets_one_message(select, arguments, problems, message):
    done = select(*arguments, problems=problems)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
