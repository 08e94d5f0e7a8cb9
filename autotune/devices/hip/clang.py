"""Compiling for AMD GPUs with clang and lld, which need nothing of ROCm."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from autotune.devices.hip.wave_size import checked, wave_options
from autotune.devices.protocol import CompileError, Source, Target
from autotune.errors import AutotuneError
from autotune.space.installations import rocm_root

_OLDEST = 17
_PRELUDE = Path(__file__).with_name("prelude.h")
# Every ROCm from 6.0 on loads version 5.
_OPTIONS = ("-O3", "-std=c++17", "-mcode-object-version=5")
_DEVICE_ONLY = ("-x", "hip", "--cuda-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib")


class Clang:
    suffix = ".hsaco"

    def __init__(self, target: Target, program: str) -> None:
        self._target, self.program = target, program
        try:
            banner = re.search(r".*clang version (\d+)\S*", self._run("--version").stdout)
        except OSError as error:
            raise AutotuneError(f"{program} does not run: {error.strerror}.") from error
        if not banner or int(banner[1]) < _OLDEST:
            raise AutotuneError(f"{program} is not clang {_OLDEST} or later.")
        try:
            self.compile(Source("empty.cu", "__global__ void empty() {}\n"))
        except CompileError as error:
            cause = str(error).strip().partition("\n")[0].rpartition("error: ")[2].partition(";")[0]
            raise AutotuneError(f"{program} fails for {target.arch}: {cause}.") from error
        self.versions: Mapping[str, str | None] = {}
        prelude = hashlib.sha256(_PRELUDE.read_bytes()).hexdigest()[:8]
        self.identity = " ".join([banner[0], *_OPTIONS, f"(prelude {prelude})"])

    def compile(self, source: Source) -> bytes:
        target = self._target
        options = [f"--offload-arch={target.arch}{target.arch_suffix}", *wave_options(source, target)]
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "kernel.hsaco")
            files = ["-include", str(_PRELUDE), "-", "-o", str(out)]
            done = self._run(*_DEVICE_ONLY, *_OPTIONS, *options, *files, text=source.text)
            if done.returncode:
                raise CompileError(done.stderr)
            return checked(out.read_bytes(), source, target)

    def _run(self, *arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
        command = [self.program, *arguments]
        return subprocess.run(
            command, input=text, capture_output=True, encoding="utf-8", errors="replace", check=False
        )


def installed_clangs() -> list[str]:
    """Return ROCm's own clang, then those on the path, newest first."""
    numbered = {each.name for folder in os.get_exec_path() for each in Path(folder).glob("clang-[1-9][0-9]")}
    names = [str(rocm_root() / "llvm" / "bin" / "clang"), *sorted(numbered, reverse=True), "clang"]
    return [found for name in names if (found := shutil.which(name))]


def find_clang(target: Target) -> Clang:
    """Return the first installed clang that compiles for the target."""
    refusals = []
    for program in installed_clangs():
        try:
            return Clang(target, program)
        except AutotuneError as error:
            refusals.append(str(error))
    cause = refusals[0] if refusals else "There is no clang on the path."
    raise AutotuneError(f"{cause} Install a recent clang with its lld, or name one in AUTOTUNE_CLANG.")
