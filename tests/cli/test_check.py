import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from autotune import FitOptions, SweepOptions, fit, load_results, load_table, save_table, sweep_space
from autotune.expr import parse
from autotune.measure.rounds import Rounds
from autotune.runners.protocol import Sample
from autotune.table import Variant

ROOT = Path(__file__).parents[2]
# The command reports the time that a file gives it, so that nothing here depends on a clock.
SCRIPTED = """
[runner]
kind = "command"
command = ["grep", "-hr", "^{way} {n} ", "data"]
time = { pattern = 'took (\\S+)', unit = "us" }

[axes]
n = { kind = "int", values = [1, 4, 16, 64] }

[[variants]]
name = "{way}"
grid = { way = ["small", "large"] }
"""


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples" / "transpose", tmp_path_factory.mktemp("tuned") / "kernels")
    options = SweepOptions(device="cpu", values={"rows": [60], "columns": [60]})
    results = sweep_space(folder / "transpose.toml", folder / "r.sqlite", options)
    save_table(fit(results, FitOptions()).table, folder / "t.json")
    return folder


@pytest.fixture
def table(tuned, tmp_path):
    """A table beside its space, in another folder than it was measured in."""
    return shutil.copytree(tuned, tmp_path / "moved") / "t.json"


def test_an_unchanged_table_passes_with_and_without_its_device(cli, table):
    done = cli("check", table, "--device", "none")
    assert done.status == 0, done.out + done.err
    assert "not checked: the driver, compiler and times" in done.out
    found = json.loads(cli("check", table, "--json").out)
    assert (found["stale"], found["unchecked"], found["retimed"]) == ([], [], 1)


@pytest.mark.parametrize(
    ("file", "old", "new", "causes"),
    [
        ("transpose.c", "long top", "int top", ["the source of direct, tile16, tile32 has changed"]),
        ("transpose.cu", "\n", "\n\n", []),
        ("transpose.toml", "description", "# A remark.\ndescription", []),
        ("transpose.toml", "[16, 32]", "[16, 64]", ["no longer has the variant tile32", "tile64 is new"]),
        ("transpose.toml", "tile = 0", "tile = 2", ["the parameter tile of direct was 0, and is now 2"]),
        ("transpose.toml", ">= tile", "> tile", ["tile16 required", "tile32 required"]),
        ("transpose.toml", "[axes]", '[axes]\nbatch = { kind = "int", values = [1] }', ["the axes were"]),
        ("transpose.toml", "[axes]", '[timing]\nweights = "warm"\n[axes]', ["timing was cold weights"]),
    ],
)
def test_each_change_is_named_without_a_device(cli, table, file, old, new, causes):
    edit(table.parent / file, old, new)
    done = cli("check", table, "--device", "none", "--json")
    assert done.status == bool(causes), done.out + done.err
    for cause, sentence in zip(causes, json.loads(done.out)["stale"], strict=True):
        assert cause in sentence


def test_on_the_device_another_compiler_is_stale_and_a_wrong_kernel_has_regressed(cli, table):
    loaded = load_table(table)
    fingerprint = {**loaded.provenance["fingerprint"], "compiler": "cc 0.1"}
    save_table(replace(loaded, provenance={**loaded.provenance, "fingerprint": fingerprint}), table)
    edit(table.parent / "transpose.c", "= a[", "= 1 + a[")
    done = cli("check", table, "--device", "cpu")
    assert done.status == 1
    assert "stale: compiler was cc 0.1, and is now" in done.out
    assert "regressed: rows=60 columns=60: direct now fails (wrong" in done.out


def test_both_sides_of_a_threshold_are_timed_and_only_a_moved_crossover_regresses(cli, tmp_path):
    def machine(small, large):
        lines = [f"small {n} took {small * n}\nlarge {n} took {large}\n" for n in (1, 4, 16, 64)]
        (tmp_path / "data" / "times.txt").write_text("".join(lines))

    (tmp_path / "data").mkdir()
    space, table = tmp_path / "scripted.toml", tmp_path / "t.json"
    # A folder's contents are in no hash, so they stand for the state of the machine.
    space.write_text(SCRIPTED)
    machine(1, 8)
    save_table(fit(sweep_space(space, tmp_path / "r.sqlite")).table, table)

    machine(3, 24)
    found = json.loads(cli("check", table, "--json").out)
    assert (found["passed"], found["retimed"], found["time_ratio"]) == (True, 2, pytest.approx(3))

    machine(1, 32)
    done = cli("check", table)
    assert done.status == 1
    assert "regressed: n=16: large takes 2.00x the time of small; its regret was 1.00" in done.out
    assert done.out.count("regressed:") == 1
    assert (
        "2 of the 2 problems beside thresholds: --budget ran out" in cli("check", table, "--budget", "0s").out
    )


@pytest.mark.parametrize(("head", "sizes"), [(256, [512, 2048, 8192]), (64, [8192]), (128, [2048])])
def test_spare_budget_finds_a_loss_on_an_axis_that_the_tree_does_not_test(cli, tmp_path, head, sizes):
    """After ggml-org/llama.cpp 24437, where an update slowed one head size. The times are made up."""

    def machine(slowed):
        lines = [
            f"small {n} {h} took 10\nlarge {n} {h} took {12 if n == 1 else 15 if (h, n) in slowed else 8}\n"
            for h in (64, 128, 256)
            for n in (1, 512, 2048, 8192)
        ]
        (tmp_path / "data" / "times.txt").write_text("".join(lines))

    (tmp_path / "data").mkdir()
    space, table = tmp_path / "scripted.toml", tmp_path / "t.json"
    axes = '[1, 512, 2048, 8192] }\nhead = { kind = "int", values = [64, 128, 256] }'
    space.write_text(SCRIPTED.replace("{n} ", "{n} {head} ").replace("[1, 4, 16, 64] }", axes))
    machine([])
    fitted = fit(sweep_space(space, tmp_path / "r.sqlite")).table
    save_table(fitted, table)
    machine([(head, n) for n in sizes])
    found = json.loads(cli("check", table, "--json").out)
    assert sorted((each["problem"]["head"], each["problem"]["n"]) for each in found["drifts"]) == [
        (head, n) for n in sizes
    ]
    assert (found["passed"], found["retimed"] + found["retimed_ends"], found["unchecked"]) == (False, 12, [])

    # A table of the first release records only the problems beside its thresholds.
    earlier = {key: value for key, value in fitted.provenance.items() if key != "axis_ends"}
    save_table(replace(fitted, provenance=earlier), table)
    out = cli("check", table).out
    assert re.search("not checked: any problem with n=8192, head=(64|256)", out)
    assert "not checked: the other 9 of the 12 measured problems" in out


def test_without_its_builds_a_table_of_another_program_is_held_against_its_space(cli, tmp_path):
    shipped = ROOT / "models" / "ggml-paths" / "sm_90.json"
    done = cli("check", shipped)
    assert done.status == 0
    assert re.search("not checked: the builds.*--variant override=", done.out)
    assert cli("check", shipped, "--device", "cuda:0").status == 2
    space = Path(shutil.copy(ROOT / "search_spaces" / "ggml-paths.toml", tmp_path))
    edit(space, "and n <= 8'", "and n <= 4'")
    edit(space, 'kind = "ggml"', 'kind = "ggml"\nany_builds = true')
    table = load_table(shipped)
    labelled = Variant("my_branch", parse("True"), source_hash="0a")
    save_table(replace(table, variants=(*table.variants, labelled)), tmp_path / "t.json")
    [cause] = json.loads(cli("check", tmp_path / "t.json", "--json").out)["stale"]
    assert cause.startswith("mmvq required")


def test_times_taken_beside_another_process_are_not_held_against_the_table(cli, table, monkeypatch):
    def visit(self, problem, variants, *_):
        return {each.name: [Sample(1.0, ("disturbed",))] for each in variants}

    monkeypatch.setattr(Rounds, "visit", visit)
    found = json.loads(cli("check", table, "--json").out)
    assert (found["passed"], found["retimed"]) == (True, 0)
    assert found["unchecked"] == ["1 of the 1 problems beside thresholds: another process was using the card"]


def test_what_cannot_be_checked_is_refused_with_the_way_out(cli, table, tmp_path):
    alone = shutil.copy(table, tmp_path / "alone.json")
    done = cli("check", alone)
    assert (done.status, "--space" in done.err) == (2, True)
    assert cli("check", alone, "--space", table.parent / "transpose.toml", "--device", "none").status == 0

    [imported] = load_results(ROOT / "results" / "amd-reports" / "gfx1100-alignment.csv")
    save_table(fit(imported).table, alone)
    done = cli("check", alone)
    assert (done.status, "autotune eval" in done.err) == (2, True)
