"""The example plug-in package, installed with pip into a folder of its own and used on the command line."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autotune import extend

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "plugin"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    # pip builds inside the source folder, so it gets a copy.
    source = shutil.copytree(EXAMPLE, folder / "source")
    offline = [
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--no-cache-dir",
        "--disable-pip-version-check",
    ]
    pip = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder / "site", source]
    subprocess.run(pip, check=True)
    return folder / "site"


@pytest.fixture
def autotune(site, tmp_path):
    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "autotune", *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, (site, tmp_path, ROOT)))},
            cwd=tmp_path,
            text=True,
            capture_output=True,
        )
        assert done.returncode == status, done.stderr
        return " ".join((done.stdout + done.stderr).split())

    return run


def test_help_and_messages_offer_the_plug_ins(autotune, tmp_path):
    text = autotune("export", "--help")
    assert "dot: a Graphviz drawing of the tree" in text
    assert "--direction TB|LR dot: which way the tree grows." in text
    assert "--direction is for --format dot, not c." in autotune(
        "export", "t.json", "--direction", "LR", status=2
    )
    assert "timing-log" in autotune("import", "--list-formats")
    space = (EXAMPLE / "membership.toml").read_text()
    (tmp_path / "s.toml").write_text(space.replace('"timeit"', '"timit"'))
    assert "Did you mean 'timeit'?" in autotune("sweep", "s.toml", "--out", "r.sqlite", status=2)


def test_tune_measures_with_the_runner_and_writes_the_exporters_file(autotune, tmp_path):
    autotune("tune", EXAMPLE / "membership.toml", "--format", "dot", "--out", "out")
    assert (tmp_path / "out" / "models" / "membership" / "cpython.json").exists()
    assert (tmp_path / "out" / "membership.dot").read_text().startswith("digraph {")


def test_a_log_is_detected_imported_and_drawn(autotune, tmp_path):
    times = {"scan": lambda n: n, "bisect": lambda n: 12}
    lines = [
        f"TIMING variant={name} n={n} time_us={time(n)}"
        for name, time in times.items()
        for n in (4, 8, 9, 13, 64)
    ]
    (tmp_path / "run.log").write_text("\n".join(["starting", *lines]))
    autotune("import", "run.log", "--arch", "cpython", "--out", "r.sqlite")
    autotune("fit", "r.sqlite", "--out", "t.json")
    drawing = autotune("export", "t.json", "--format", "dot", "--direction", "LR")
    for part in ("rankdir=LR", 'table0_yes [label="scan"]', 'table0_no [label="bisect"]'):
        assert part in drawing


def test_a_broken_plug_in_is_reported_and_the_list_of_commands_loads_none(autotune, tmp_path):
    (metadata := tmp_path / "broken-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[autotune.exporters]\nbroken = missing_module:EXPORTER\n")
    assert "missing_module" not in autotune("--help")
    text = autotune("export", "--help")
    assert "Leaving out the format missing_module:EXPORTER" in text
    assert "dot: a Graphviz" in text


def test_the_guide_describes_every_public_name():
    guide = (ROOT / "docs" / "plugins.md").read_text()
    assert [name for name in extend.__all__ if f"`{name}" not in guide] == []
