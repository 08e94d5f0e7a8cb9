"""Measurements are carried across an edit only where the launches and the machine code are the same."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autotune import check_table, load_table
from autotune.devices.protocol import Source, Target
from tests.compatibility.record_release import FIXTURES
from tools.carry.machine_code import Comparer
from tools.carry.revision import Unit

ROOT = Path(__file__).parents[2]
TABLE = FIXTURES / "transpose.json"
KERNEL = """
#define SCALE 3
static __device__ float larger(float a, float b) { return a > b ? a : b; }
extern "C" __global__ void f(float *y, int n) { y[threadIdx.x] = fminf(larger(y[n], SCALE), y[1]); }
"""


@pytest.fixture
def repository(tmp_path):
    shutil.copytree(FIXTURES / "transpose", tmp_path, dirs_exist_ok=True)
    for command in (
        "init -q",
        "add *.* :!*.pyc",
        "-c user.name=a -c user.email=a@example.org commit -qm first",
    ):
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True)
    return tmp_path


@pytest.mark.parametrize(
    ("edits", "refused"),
    [
        ({"transpose.c": ("top", "first_row"), "family.py": ("blocks", "count")}, []),
        ({"transpose.c": ("= a[", "= 1 + a[")}, ["direct", "tile16", "tile32"]),
        ({"family.py": ("(256,)", "(256 if tile < 32 else 128,)")}, ["tile32"]),
        ({"family.py": ("default_rng(0)", "default_rng(1)")}, ["direct", "tile16", "tile32"]),
    ],
)
def test_only_variants_that_run_as_before_are_carried(repository, edits, refused):
    for name, (old, new) in edits.items():
        (repository / name).write_text((repository / name).read_text().replace(old, new))
    space = repository / "transpose.toml"
    assert not check_table(TABLE, space, device="none").passed
    command = [
        sys.executable,
        "-m",
        "tools.carry",
        space,
        "--since",
        "HEAD",
        "--arch",
        load_table(TABLE).arch,
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == bool(refused), done.stdout + done.stderr
    assert f"carried {3 - len(refused)} of 3 variants" in done.stdout, done.stderr
    expected = (f"the source of {', '.join(refused)} has changed",) if refused else ()
    assert check_table(TABLE, space, device="none").stale == expected


@pytest.mark.parametrize(
    ("old", "new", "method"),
    [
        ("\nextern", "/* A comment. */\nextern", "by their tokens"),
        ("larger", "max_f32", "by renaming"),
        ("SCALE", "FLOOR", "by renaming"),
        ("float *y", "float *const y", "by compiling"),
        ("fminf", "fmaxf", None),
        ("threadIdx.x", "threadIdx.z", None),
        ("threadIdx", "blockIdx", None),
        ("SCALE 3", "SCALE 4", None),
        ("a > b ? a : b", "a > b ? b : a", None),
    ],
)
def test_a_name_that_the_compiler_knows_is_never_taken_for_a_renaming(old, new, method):
    if os.environ.get("CI") != "true":
        pytest.importorskip("cuda.bindings.nvrtc")

    def unit(text):
        return Unit(Source("f.cu", text), "f")

    comparer = Comparer(Target("cuda", "sm_90"))
    # The first renamed unit of a file is compiled in any case, so that later ones take the shortcut.
    assert comparer.same(unit(KERNEL), unit(KERNEL.replace("larger", "greater")))
    comparer.methods.clear()
    assert comparer.same(unit(KERNEL), unit(KERNEL.replace(old, new))) == bool(method)
    assert list(comparer.methods) == ([method] if method else [])
