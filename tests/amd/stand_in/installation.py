"""A ROCm folder with the real hipRTC and a stand-in for the runtime and hipBLAS."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.amd.stand_in.entry import LIBRARIES, functions
from tests.twin.host import shared_library

ROOT = Path(__file__).parents[3]
ROCM_VERSION = "7.2.1"


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str
    launches: list[str]
    misuses: list[str]


class Installation:
    def __init__(self, folder, hiprtc):
        self.folder = folder
        (folder / "lib").mkdir(parents=True)
        (folder / "lib" / "libhiprtc.so").symlink_to(hiprtc)
        (folder / ".info").mkdir()
        (folder / ".info" / "version").write_text(f"{ROCM_VERSION}-53\n")
        for name, module in LIBRARIES.items():
            lines = [Path(__file__).with_name("forward.c").read_text()]
            for function, (_, types) in functions(module).items():
                names = [f"a{index}" for index in range(len(types))]
                head = f"long {function}({', '.join(f'long {each}' for each in names) or 'void'})"
                values = f"(long[]){{{', '.join([*names, '0'])}}}"
                lines.append(f'{head} {{ return forward("{function}", {len(names)}, {values}); }}')
            built = shared_library("\n".join(lines), "-x", "c", "-shared", "-fPIC")
            (folder / "lib" / f"{name}.9.8.7").write_bytes(built.read_bytes())
            (folder / "lib" / name).symlink_to(f"{name}.9.8.7")

    def python(self, *arguments, archs, hip_version=7_02_53211, path=(), environment=None, **settings):
        """`path` goes before the installed packages."""
        journal = self.folder / "journal"
        journal.write_text("")
        settings |= {"archs": archs, "hip_version": hip_version, "journal": str(journal)}
        ours = {
            "STAND_IN": json.dumps(settings),
            "AUTOTUNE_LOCKS": str(self.folder / "locks"),
            "ROCM_PATH": str(self.folder),
            "LD_LIBRARY_PATH": os.pathsep.join(
                [str(self.folder / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
            ),
            "PYTHONPATH": os.pathsep.join(map(str, [*path, ROOT])),
            # Keeps an NVIDIA card from being chosen first.
            "CUDA_VISIBLE_DEVICES": "",
        }
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env={**os.environ, **ours, **(environment or {})},
            capture_output=True,
            text=True,
        )
        entries = [json.loads(line) for line in journal.read_text().splitlines()]
        launches, misuses = (
            [text for kind, text in entries if kind == each] for each in ("launch", "misuse")
        )
        return Outcome(done.returncode, done.stdout, done.stderr, launches, misuses)

    def autotune(self, *arguments, **options):
        return self.python("-m", "autotune", *arguments, **options)
