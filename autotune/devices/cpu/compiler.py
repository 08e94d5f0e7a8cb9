"""The system C compiler."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from autotune.devices.protocol import CompileError, Source, Target
from autotune.errors import AutotuneError


class SystemCompiler:
    suffix = ".so"

    def __init__(self, target: Target) -> None:
        named = os.environ.get("CC") or "cc"
        level = [f"-march={target.arch}"] if target.arch.startswith("x86-64") else []
        options = ["-std=gnu99", "-O3", "-fopenmp-simd", "-fPIC", "-shared", *level]
        try:
            self._command = [*shlex.split(named), *options]
            banner = self._run(*shlex.split(named), "--version").stdout.strip().splitlines()
        except (OSError, ValueError):
            banner = []
        if not banner:
            raise AutotuneError(
                f"No C compiler: `{named} --version` does not run. Install gcc or clang, or name one in CC."
            )
        self.versions: Mapping[str, str | None] = {}
        self.identity = " ".join([banner[0], *self._command[1:]])

    def compile(self, source: Source) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            code, library = Path(folder, "kernel.c"), Path(folder, "kernel.so")
            code.write_text(source.text, encoding="utf-8")
            done = self._run(*self._command, str(code), "-o", str(library), "-lm")
            if done.returncode:
                raise CompileError(done.stderr)
            return library.read_bytes()

    @staticmethod
    def _run(*command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
