"""An owner's file, from `contribute` to `accept`."""

import json
import shutil
import socket
import zipfile
from pathlib import Path

import numpy as np
import pytest

from autotune.contribution import collecting, contribute
from autotune.contribution.anonymising import Anonymiser
from autotune.errors import AutotuneError
from autotune.results.loading import load_results
from autotune.results.store import Store
from autotune.table import load_table

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
SIZES = {"type": ["q4_0"], "m": [64, 128], "k": [256], "n": [1, 8, 32]}
USER, HOST = "alice", "wonderland"
RELEASED = Path(__file__).parents[1] / "fixtures" / "contribution-1.zip"
TABLE, STORE = "qmatmul/table.json", "qmatmul/results.sqlite"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A contribution whose compiler has private names in its options, and in the log of one kernel."""
    home = tmp_path_factory.mktemp("users") / f"{USER} liddell"
    home.mkdir()
    (compiler := home / "cc").write_text(
        '#!/bin/sh\nfor each; do case "$each" in *.c) grep -q "void tiled" "$each" && {\n'
        f'echo "{home}/rabbit/hole.h:1: error: {USER}@{HOST} may not read /scratch/tea-party/x.h" >&2\n'
        'exit 1; };; esac; done\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "HOME": home,
            "USER": USER,
            "CC": f"'{compiler}' '-I{home}/rabbit/include'",
        }.items():
            patch.setenv(name, str(value))
        patch.setattr(socket, "gethostname", lambda: f"{HOST}.example.org")
        return contribute(home / "out.zip", device="cpu", budget="100%", spaces=["qmatmul"], values=SIZES)


@pytest.fixture
def checkout(tmp_path):
    for name in ("results", "models"):
        (tmp_path / "checkout" / name).mkdir(parents=True)
    return tmp_path / "checkout"


@pytest.fixture
def edited(made, tmp_path):
    """Returns the path of a copy of the contribution, after a function has changed its files."""

    def edit(change):
        files = members(made.path)
        change(files, tmp_path)
        with zipfile.ZipFile(tmp_path / "edited.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return tmp_path / "edited.zip"

    return edit


def in_json(name, change):
    def edit(files, _):
        change(data := json.loads(files[name]))
        files[name] = json.dumps(data)

    return edit


def in_store(script):
    def edit(files, folder):
        (folder / "s.sqlite").write_bytes(files[STORE])
        with Store(folder / "s.sqlite") as store, store.transaction():
            # Through the store's own connection, which keeps the checksums right.
            store._db.execute(script)
        files[STORE] = (folder / "s.sqlite").read_bytes()

    return edit


def written(checkout):
    return sorted(str(each.relative_to(checkout)) for each in checkout.rglob("*") if each.is_file())


def test_the_file_has_the_failure_and_no_private_name(made):
    files = members(made.path)
    assert files.keys() == {"manifest.json", "qmatmul/selftest.txt", STORE, TABLE} and not made.passed
    for name, content in files.items():
        for secret in (USER, "liddell", HOST, "example.org", "rabbit", "tea-party", "pytest-of"):
            assert secret.encode() not in content, (name, secret)
        assert b"-I<path>/include" in content
    assert all(b"<user>@<host> may not read <path>/x.h" in files[e] for e in (STORE, "qmatmul/selftest.txt"))


def test_accepting_files_results_that_load_and_a_table_that_is_current(made, checkout, cli):
    assert cli("accept", made.path, "--into", checkout, "--dry-run").status == 0 and not written(checkout)
    done = cli("accept", made.path, "--into", checkout)
    assert done.status == 0 and "selftest failed" in done.out and "compile_error" in done.out

    [table], [store] = checkout.glob("models/qmatmul/*.json"), checkout.glob("results/qmatmul/*.sqlite")
    [results] = load_results(store)
    assert table.stem == store.stem == load_table(table).arch == results.run.arch
    assert np.unique(results.samples["n"]).tolist() == SIZES["n"] and len(written(checkout)) == 3
    assert cli("check", table, "--device", "none").status == 0

    again = cli("accept", made.path, "--into", checkout)
    assert again.status == 2 and "--replace" in again.err
    assert cli("accept", made.path, "--into", checkout, "--replace").status == 0


def test_another_card_of_the_arch_is_filed_beside_the_first(made, edited, checkout, cli):
    def rename(files, folder):
        in_json("manifest.json", lambda data: data.update(device="../Other"))(files, folder)
        in_json(TABLE, lambda data: data["provenance"].update(device="../Other"))(files, folder)
        in_json(TABLE, lambda data: data["provenance"]["fingerprint"].update(device="../Other"))(
            files, folder
        )
        in_store("UPDATE runs SET fingerprint = json_set(fingerprint, '$.device', '../Other')")(files, folder)

    assert [cli("accept", each, "--into", checkout).status for each in (made.path, edited(rename))] == [0, 0]
    assert len(written(checkout)) == 6 and sum(".Other" in each for each in written(checkout)) == 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda files, _: files.update({"../models/x.json": "{}"}), "'../models/x.json'"),
        (lambda files, _: files.pop("manifest.json"), "no manifest.json"),
        (lambda files, _: files.pop("qmatmul/selftest.txt"), "selftest.txt is missing"),
        (lambda files, _: files.pop(STORE), "not those of the results"),
        (lambda files, _: files.update({STORE: b"text" * 99}), "not a results store"),
        (lambda files, _: files.update({STORE: files[STORE][:9000]}), STORE),
        (lambda files, _: files.update({TABLE: "{"}), "table.json: not a table"),
        (in_json("manifest.json", lambda data: data.update(version=2)), "Upgrade dispatch-autotune"),
        (in_json("manifest.json", lambda data: data.update(arch="../../x")), "manifest.json: arch"),
        (in_json("manifest.json", lambda data: data.update(arch="gfx942")), "and not of qmatmul on gfx942"),
        (in_json("manifest.json", lambda data: data["spaces"].update({"../x": {}})), "not a built-in space"),
        (
            in_json("manifest.json", lambda data: data["spaces"]["qmatmul"].update(selftest="passed")),
            "verdict",
        ),
        (in_json(TABLE, lambda data: data["variants"][0].pop("source_hash")), "not those of the results"),
        (in_store("CREATE VIEW extra AS SELECT 1"), "not those of a results store"),
        (in_store("UPDATE cells SET times = '[-1.0]' WHERE status = 'ok'"), "negative"),
        (in_store("UPDATE cells SET times = '[1e999]' WHERE status = 'ok'"), "not finite"),
    ],
)
def test_an_invalid_file_is_refused_with_its_cause_and_leaves_nothing(edited, checkout, cli, change, words):
    done = cli("accept", edited(change), "--into", checkout)
    assert done.status == 2 and "edited.zip: " in done.err and words in done.err and not written(checkout)


def test_a_cut_or_oversized_archive_is_refused(made, checkout, cli, tmp_path, monkeypatch):
    (tmp_path / "cut.zip").write_bytes(made.path.read_bytes()[:-40])
    assert "not a whole ZIP" in cli("accept", tmp_path / "cut.zip", "--into", checkout).err
    monkeypatch.setattr("autotune.contribution.archive._MOST_BYTES", 1000)
    assert "unpacks to more than" in cli("accept", made.path, "--into", checkout).err


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            in_json("manifest.json", lambda d: d["spaces"]["qmatmul"].update(wrong_variants=["x"])),
            "wrong outputs",
        ),
        (
            in_json(TABLE, lambda data: data["variants"][0].update(returns="system(0)")),
            "returned `system(0)`",
        ),
    ],
)
def test_a_table_of_wrong_or_changed_kernels_is_held_back(edited, checkout, cli, change, words):
    done = cli("accept", edited(change), "--into", checkout)
    assert done.status == 1 and words in done.out
    assert [each.partition("/")[0] for each in written(checkout)] == ["results", "results"]


def test_a_file_of_format_1_is_still_accepted(checkout, cli):
    # Its table may be held back by now, since kernels change.
    assert cli("accept", RELEASED, "--into", checkout).status in (0, 1)
    assert len(load_results(checkout.glob("results/*/*.sqlite"))[0].samples) > 0


@pytest.mark.parametrize("stop", [AutotuneError("the card fell off the bus"), KeyboardInterrupt()])
def test_a_tuning_that_stops_still_leaves_the_selftest(cli, tmp_path, monkeypatch, stop):
    def tune(*_):
        raise stop

    monkeypatch.setattr(collecting, "tune", tune)
    done = cli(
        "contribute",
        "--device",
        "cpu",
        "--space",
        "qmatmul",
        "--set",
        "type=q4_0",
        "--out",
        tmp_path / "c.zip",
    )
    files = members(tmp_path / "c.zip")
    assert done.status == (1 if stop.args else 130) and b"PASSED" in files["qmatmul/selftest.txt"]
    assert json.loads(files["manifest.json"])["spaces"]["qmatmul"]["errors"] == list(stop.args)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--space", "ggml-paths"], "not a built-in space of kernels"),
        (["--set", "n=1"], "Name that space with --space"),
        (["--space", "qmatmul", "--set", "nn=1"], "'nn'"),
        (["--budget", "soon"], "--budget soon"),
        (["--out", __file__], "exists"),
    ],
)
def test_a_mistake_is_reported_before_any_work(cli, arguments, words):
    done = cli("contribute", "--device", "cpu", *arguments)
    assert done.status == 2 and words in done.err and "Checking" not in done.err


@pytest.mark.parametrize(
    "text",
    [
        "Cannot read /opt/rocm-7.2.4/lib/rocblas/library/TensileLibrary.dat",
        "ptx/bstream-msplit/m8-b24-x32 fails, 3 GB/s, a / b",
        "no permission to use /dev/dri/renderD128",
    ],
)
def test_what_is_not_private_is_kept(text):
    assert Anonymiser().text(text) == text
