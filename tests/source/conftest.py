"""The example project. Its count of loop steps stands for a time, so that no test depends on timing."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "source-tree"


@dataclass(frozen=True)
class Project:
    checkout: Path
    space: Path
    out: Path

    def arguments(self, *more, build="make"):
        return ["tune", self.space, "--source", self.checkout, "--build", build, "--out", self.out, *more]

    def git(self, *arguments):
        command = ["git", "-C", self.checkout, "-c", "user.name=t", "-c", "user.email=t@example.org"]
        return subprocess.run([*command, *arguments], check=True, capture_output=True, text=True).stdout

    def edit(self, path, old, new):
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def patched_rows(self):
        """The rows of config.h once git has applied the patch."""
        self.git("apply", self.out / "change.patch")
        return [line for line in (self.checkout / "config.h").read_text().splitlines() if line[:4] == "CASE"]


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "my checkout", tmp_path / "dot.toml", tmp_path / "out")
    shutil.copytree(EXAMPLE / "project", made.checkout)
    shutil.copy(EXAMPLE / "dot.toml", made.space)
    made.edit(made.space, r"took (\S+) ns", r"in (\d+) steps")
    made.edit(made.space, 'kind = "command"', 'kind = "command"\narch = "x86-64"')
    made.git("init", "-q")
    made.git("add", ".")
    made.git("commit", "-qm", "Start")
    return made
