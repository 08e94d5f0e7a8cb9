from dataclasses import replace

import pytest

from autotune.export import export
from autotune.table import Axis, save_table
from tests.table.example import EXAMPLE


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_table(EXAMPLE, "t.json")
    save_table(replace(EXAMPLE, outside="nearest"), "card2.json")
    save_table(replace(EXAMPLE, space="other"), "other.json")
    save_table(replace(EXAMPLE, arch="sm_90", axes=(*EXAMPLE.axes, Axis("k", "int"))), "wider.json")
    save_table(
        replace(EXAMPLE, variants=tuple(replace(each, returns="") for each in EXAMPLE.variants)), "enum.json"
    )


@pytest.mark.parametrize("format", ["c", "ggml", "python", "markdown"])
def test_the_command_writes_what_the_function_returns(cli, tmp_path, format):
    outcome = cli("export", "t.json", "--format", format, "--also", "gfx90a=gfx908", "--out", "new/file")
    assert (outcome.status, outcome.out) == (0, "")
    assert (tmp_path / "new/file").read_text(encoding="utf-8") == export(
        EXAMPLE, format, also={"gfx90a": "gfx908"}
    )


def test_the_override_needs_no_table(cli):
    assert "GGML_CUDA_MUL_MAT_PATH" in cli("export", "--format", "override").out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "at least one table"),
        ("missing.json", "missing.json: cannot read"),
        ("t.json --format gglm", "Did you mean 'ggml'"),
        ("t.json --format override", "not override"),
        ("t.json other.json", "two spaces"),
        ("t.json card2.json", "Two tables are for gfx908"),
        ("t.json wider.json", "differ in the axis k"),
        ("t.json --also gfx90a", "gfx90a=gfx908"),
        ("t.json --also gfx908=gfx90a", "no table is for gfx90a"),
        ("t.json --name 2d", "--name must be"),
        ("t.json --returns mmq=1", "is for --format ggml"),
        ("t.json --format ggml --returns mqq=1", "no variant 'mqq'"),
        ("t.json --format ggml --returns mmq=1;}", "one C expression"),
        ("enum.json --format ggml --returns mmq=1", "--returns blas=C_EXPR"),
        ("t.json --out t.json", "one of the tables"),
    ],
)
def test_a_mistake_is_named_and_the_old_file_stays(cli, tmp_path, arguments, complaint):
    (tmp_path / "out.h").write_text("old")
    outcome = cli("export", "--out", "out.h", *arguments.split())
    assert (outcome.status, (tmp_path / "out.h").read_text()) == (2, "old")
    assert complaint in outcome.err
