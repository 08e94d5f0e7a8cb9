"""A full disk, a read-only folder, a damaged file, a newer one or a kill harms nothing."""

import ctypes
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from autotune import AutotuneError, FitOptions, SweepOptions, fit, save_table, sweep_space
from autotune.results.store import Store

ROOT = Path(__file__).parents[2]
SPACE = """
axes.n = { kind = "int", values = [1, 2] }
variants = [{ name = "a", params = { us = 1 } }, { name = "b", params = { us = 2 } }]
[runner]
kind = "command"
command = ["echo", "took {us}"]
time = { pattern = 'took (\\S+)', unit = "us" }
"""
STORE = "out/results/toy.sqlite"
MEASURE = "toy.toml --device cpu --set n=3"
WRITE_A_STORE = [
    f"sweep {MEASURE} --out {STORE}",
    f"tune {MEASURE} --out out",
    f"import r.csv --out {STORE}",
    f"sweep --replay r.csv --out {STORE}",
]
WRITE_A_FILE = [
    f"fit {STORE} --out out/t.json",
    f"fit {STORE} --out out/",
    "export out/t.json --out out/toy.h",
    f"report {STORE} --table out/t.json --out out/toy.html",
]
READ_A_STORE = [
    f"results {STORE}",
    f"results {STORE} --csv",
    f"fit {STORE} --out out/t.json",
    f"eval out/t.json {STORE}",
    f"diff out/t.json out/t.json {STORE}",
    f"report {STORE} --out out/toy.html",
    f"export out/t.json --format markdown --results {STORE}",
    f"sweep --replay {STORE} --out new.sqlite",
]
READ_A_TABLE = [
    "select out/t.json n=1",
    f"eval out/t.json {STORE}",
    "diff out/t.json out/t.json",
    "check out/t.json",
    "export out/t.json --out out/toy.h",
    f"report {STORE} --table out/t.json --out out/toy.html",
    f"fit {STORE} --incumbent out/t.json --out new.json",
]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    (folder / "toy.toml").write_text(SPACE)
    (folder / "r.csv").write_text("arch,n,variant,time_us\nsm_90,1,a,1\nsm_90,1,b,2\n")
    results = sweep_space(folder / "toy.toml", folder / STORE, SweepOptions(device="cpu"))
    save_table(fit(results, FitOptions()).table, folder / "out/t.json")
    for name in ("toy.h", "toy.html"):
        (folder / "out" / name).write_text("the old one")
    return folder


@pytest.fixture
def refused(made, cli, tmp_path, monkeypatch):
    """Runs commands in a copy of `made`. Each must give one message with these words, and change no file."""
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "work"))

    def files():
        return {each: each.read_bytes() for each in Path().rglob("*") if each.is_file()}

    def run(commands, *words):
        before = files()
        for command in commands:
            done = cli(*command.split())
            assert (done.status, done.out, done.err.count("error: ")) == (2, "", 1), command
            assert all(each in done.err for each in words), f"{command}: {done.err}"
            assert files() == before, command

    return run


@contextmanager
def no_room():
    """No file can grow past a few bytes, which the system reports much as it does a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def read_only(folder):
    """Root is bound by permissions too, once this thread has put down its effective capabilities."""
    paths = [folder, *folder.rglob("*")]
    libc, header, held = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, held) == 0
    for each in paths:
        each.chmod(0o555)
    assert libc.capset(header, (ctypes.c_uint32 * 6)(0, *held[1:3], 0, *held[4:])) == 0
    try:
        yield
    finally:
        libc.capset(header, held)
        for each in paths:
            each.chmod(0o755)


def alter(statement):
    with closing(sqlite3.connect(STORE)) as db, db:
        db.execute(statement)


def test_a_full_disk(refused, monkeypatch):
    # Python would take a short write for a whole one, and leave broken bytecode behind.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    with no_room():
        refused(WRITE_A_STORE + WRITE_A_FILE, "out/", "cannot write it", "Free some space")


def test_a_full_folder_for_temporary_files_is_not_blamed_on_the_variants(refused):
    Path("toy.toml").write_text(
        SPACE.replace('"echo", "took {us}"', '"env", "LC_ALL=C", "U={us}", "cp", "toy.toml", "/dev/full"')
    )
    with pytest.raises(AutotuneError, match=r"Temporary files cannot be written.*TMPDIR"):
        sweep_space("toy.toml", "new.sqlite", SweepOptions(device="cpu"))
    with Store(Path("new.sqlite")) as store:
        assert not store.cells(1)


def test_a_read_only_folder(refused, cli):
    with read_only(Path("out")):
        refused(WRITE_A_STORE + WRITE_A_FILE, "out", "cannot write it")
        assert cli("eval", "out/t.json", STORE).status == 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda: os.truncate(STORE, 3 * 4096),
        lambda: Path(STORE).write_bytes(Path(STORE).read_bytes()[:-4096] + b"\xff" * 4096),
        lambda: alter("UPDATE cells SET times = '[1,'"),
        lambda: alter("""UPDATE runs SET definition = json_set(definition, '$.group_by', json('["m"]'))"""),
        lambda: alter("UPDATE variants SET requires = 'm > 1'"),
    ],
)
def test_a_damaged_store(refused, damage):
    damage()
    refused(READ_A_STORE + WRITE_A_STORE[2:], STORE, "damaged")


def test_a_sweep_adds_nothing_to_a_damaged_store(refused):
    alter("UPDATE cells SET status = 'odd'")
    refused(WRITE_A_STORE[:2], STORE, "damaged")


def test_a_newer_store(refused):
    alter("PRAGMA user_version = 3")
    refused(READ_A_STORE + WRITE_A_STORE, STORE, "Upgrade")


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ('"tree": {', "", "invalid JSON"),
        ('"us": 1', '"us": [1]', "parameter"),
        ('"version": 1', '"version": 3', "Upgrade"),
    ],
)
def test_a_damaged_or_newer_table(refused, old, new, word):
    table = Path("out/t.json")
    table.write_text(table.read_text().replace(old, new, 1))
    overwriting = WRITE_A_FILE[:1] if word == "Upgrade" else []
    refused(READ_A_TABLE + overwriting, "out/t.json", word)


def test_a_newer_space(refused):
    Path("toy.toml").write_text(f"format = 2\n{SPACE}")
    refused(
        [*WRITE_A_STORE[:2], "check out/t.json", "build toy.toml --arch x86-64 --out b"],
        "toy.toml",
        "Upgrade",
    )


def test_a_store_is_never_taken_for_an_output(refused):
    commands = ["fit r.csv", "export out/t.json", "report r.csv"]
    refused([f"{each} --out {STORE}" for each in commands], STORE, "results store")


def test_kills_lose_no_finished_cell():
    """A few. Run the script by hand for fifty."""
    command = [sys.executable, ROOT / "benchmarks" / "kills.py", "--kills", "6"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("6 kills")
