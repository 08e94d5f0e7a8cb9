import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from autotune import Lookup, load_results, load_table
from autotune.runtime import Dispatcher

EXAMPLE = Path(__file__).parents[2] / "examples" / "transpose"
SMALL = ["--device", "cpu", "--set", "type=q8_0", "--set", "m=64", "--set", "k=256"]


def test_a_family_outside_the_package_is_tuned_exported_and_dispatched(cli, device, tmp_path):
    space = shutil.copytree(EXAMPLE, tmp_path / "my kernels") / "transpose.toml"
    done = cli("tune", space, "--device", device, "--out", tmp_path / "out", "--json")
    assert done.status == 0, done.err
    files = json.loads(done.out)

    samples = load_results([files["results"]])[0].samples
    assert set(samples.status) == {"ok"}
    # 16 problems for `direct`, and for each tile the 9 whose sides are both at least a tile.
    assert len(samples.groupby(["rows", "columns", "variant"])) == 16 + 2 * 9
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Werror", "-fsyntax-only", "-xc", files["export"]], check=True
    )

    a = np.random.default_rng(5).standard_normal((700, 333), np.float32)
    with Dispatcher(files["table"], space) as transpose:
        np.testing.assert_array_equal(transpose(a), a.T)
        assert transpose.choose(rows=4, columns=1500) == "direct"


def test_tune_writes_its_files_and_ends_with_the_rule_and_its_gains(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("tune", "qmatmul", *SMALL, "--set", "n=1,64")
    assert done.status == 0, done.err
    [table_file] = (tmp_path / "autotune-out" / "models" / "qmatmul").iterdir()
    table = load_table(table_file)
    assert table_file.name == f"{table.arch}.json"
    assert table.provenance["options"]["guard"] == 0.05
    assert table.provenance["fingerprint"]["timing"] == "cold weights, plain launches"
    assert (tmp_path / "autotune-out" / "results" / "qmatmul.sqlite").is_file()
    assert table.arch in (tmp_path / "autotune-out" / "qmatmul.h").read_text()
    assert table.arch in (tmp_path / "autotune-out" / "qmatmul.html").read_text()
    assert "gain over the incumbent" in done.out
    assert "gain over the best single variant" in done.out


def test_the_default_guard_can_be_turned_off(cli, tmp_path):
    done = cli("tune", "qmatmul", *SMALL, "--set", "n=1", "--guard", "off", "--out", tmp_path, "--json")
    assert "guard" not in load_table(json.loads(done.out)["table"]).provenance["options"]


def test_a_second_arch_joins_the_header_of_the_first(cli, tmp_path):
    first = cli("tune", "qmatmul", *SMALL, "--set", "n=1", "--out", tmp_path, "--json")
    table = Path(json.loads(first.out)["table"])
    table.with_name("riscv64.json").write_text(
        json.dumps(json.loads(table.read_text()) | {"arch": "riscv64"})
    )
    assert cli("tune", "qmatmul", *SMALL, "--set", "n=1", "--out", tmp_path).status == 0
    header = (tmp_path / "qmatmul.h").read_text()
    assert "riscv64" in header
    assert table.stem in header


@pytest.mark.parametrize("budget", ["0s", "1ms", "0.01%"])
def test_the_smallest_budget_gives_a_table_that_answers_every_problem(cli, tmp_path, budget):
    done = cli("tune", "qmatmul", "--device", "cpu", "--budget", budget, "--out", tmp_path, "--json")
    assert done.status == 0, done.err
    files = json.loads(done.out)
    assert len(load_results([files["results"]])[0].samples.groupby(["type", "m", "k", "n"])) == 1
    lookup = Lookup(load_table(files["table"]))
    for problem in (("q4_0", 128, 512, 1), ("q6_K", 4096, 4096, 512)):
        assert lookup(*problem).startswith("cpu_")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["qmatmull"], "Did you mean 'qmatmul'?"),
        (["qmatmul", "--device", "tpu"], "There is no device 'tpu'"),
        (["qmatmul", "--device", "cuda:99"], "NVIDIA|cuda:99"),
        (["qmatmul", "--budget", "60"], "60s"),
        (["qmatmul", "--format", "rust"], "no format 'rust'"),
        (["qmatmul", "--split-on", "typ"], "Did you mean 'type'?"),
        (["qmatmul", *SMALL, "--set", "nn=1"], "no axis 'nn'"),
        (["qmatmul", *SMALL, "--set", "n=0"], "must be positive"),
        (["qmatmul", *SMALL, "--set", "n=few"], "must be an integer, not 'few'"),
        (["qmatmul", *SMALL, "--set", "type=q4_K", "--set", "k=288"], "multiple of 256 for q4_K"),
        (["qmatmul", *SMALL, "--set", "m=2000000000", "--set", "n=100000"], "GiB of memory"),
        (["qmatmul", *SMALL, "--model", "absent.gguf"], "absent.gguf: cannot read it"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_files(cli, tmp_path, arguments, message):
    done = cli("tune", *arguments, "--out", tmp_path / "out")
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert any(each in done.err for each in message.split("|")), done.err
    assert not (tmp_path / "out").exists()


def test_a_missing_compiler_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    done = cli("tune", "qmatmul", "--device", "cpu", "--out", tmp_path)
    assert done.status == 2
    assert done.err.startswith("error: No C compiler: `no-such-compiler --version` does not run.")
