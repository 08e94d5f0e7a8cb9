"""Starting commands from a worker. Stopping the worker also stops every process that they started."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from autotune.runners.worker import exit_cause

_TAIL_CHARACTERS = 600


@dataclass(frozen=True)
class Finished:
    status: int
    out: str
    err: str

    @property
    def tail(self) -> str:
        return (self.err.strip() or self.out.strip())[-_TAIL_CHARACTERS:]

    @property
    def cause(self) -> str:
        return exit_cause(self.status, self.tail)


class Launcher:
    def run(self, words: Sequence[str], environment: Mapping[str, str], folder: Path) -> Finished:
        # Files, because a pipe would stay open for as long as any child of the command lives.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                status = subprocess.call(
                    words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=environment, cwd=folder
                )
            except OSError as error:
                return Finished(os.EX_OSERR, "", f"cannot start {words[0]}: {error.strerror}")
            return Finished(status, _text(out), _text(err))


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
