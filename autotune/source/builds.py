"""Running the user's build command, and keeping what it makes."""

import filecmp
import hashlib
import json
import logging
import os
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from autotune.errors import AutotuneError
from autotune.files import refuse_full_disk, unwritable, write_atomically
from autotune.runners.builds import BUILD_ID_FILE
from autotune.runners.protocol import CellError
from autotune.runners.worker import Worker
from autotune.source.checkout import Changes, Checkout
from autotune.source.schema import SourceSection
from autotune.source.work_tree import WorkTree
from autotune.table.display import visible

_log = logging.getLogger(__name__)
_ERROR = re.compile(r"\berror\b|not found|no such file", re.IGNORECASE)
_QUOTED_LINES = 5


@dataclass(frozen=True)
class Build:
    succeeded: bool
    # The kept products, if the build was asked to keep them.
    folder: Path
    log: Path

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def errors(self) -> str:
        """Return the log's first errors, or else its last lines, indented for a message."""
        lines = self.output().splitlines()
        quoted = [line for line in lines if _ERROR.search(line)][:_QUOTED_LINES] or lines[-_QUOTED_LINES:]
        return "".join(f"\n    {visible(line[:300])}" for line in quoted) or " The command printed nothing."


class Builder:
    """Builds the checkout with edits. A build is known by its sources and command, and is made only once."""

    def __init__(
        self, checkout: Checkout, command: str, section: SourceSection, folder: Path, *, progress: bool
    ) -> None:
        if not command.strip():
            raise AutotuneError("--build is empty. Give the command that builds the checkout.")
        for path in _absolute_paths(command):
            if checkout.holds(path):
                raise AutotuneError(
                    f"--build names {path}, which is in your checkout. The command runs in the top folder of "
                    "a copy, so write paths relative to that."
                )
        self.checkout, self.command, self._section, self._progress = checkout, command, section, progress
        self._folder = folder.resolve()
        self._tree = WorkTree(checkout, self._folder)
        # The builds that were really run, and the time that they took.
        self.count, self.seconds = 0, 0.0

    def require(self, label: str, changes: Changes) -> Path:
        """Return the folder of a build that must succeed. An earlier failure of it is tried again."""
        build = self.attempt(label, changes, keep=True, retry=True)
        if not build.succeeded:
            raise AutotuneError(f"The build of {label} failed. Its log is {build.log}.{build.errors()}")
        return build.folder

    def attempt(self, label: str, changes: Changes, *, keep: bool, retry: bool = False) -> Build:
        """Build, unless the outcome is known. Without `keep`, only success or failure is remembered."""
        key = self._key(changes)
        folder, log, outcome = (self._folder / f"{key}{suffix}" for suffix in ("", ".log", ".status"))
        known = outcome.read_text() if outcome.exists() and log.exists() else None
        if folder.exists() or (known == "0" and not keep):
            return Build(True, folder, log)
        if known not in (None, "0") and not retry:
            return Build(False, folder, log)

        started = time.monotonic()
        _log.info("Building %s. The log is %s.", label, log)
        try:
            with self._tree.holding(changes) as tree:
                status = self._run(label, tree, log)
                kept = status != 0 or not keep or self._keep(tree, folder)
        except OSError as error:
            raise unwritable(self._folder, error) from error
        self.count, self.seconds = self.count + 1, self.seconds + time.monotonic() - started
        build = Build(status == 0, folder, log)
        if not kept:
            raise AutotuneError(
                f"The build of {label} made nothing that matches {' or '.join(self._section.products)}. It "
                f"must build inside the folder that it runs in, with shared libraries. Its log is {log}."
            )
        if not build.succeeded:
            refuse_full_disk(build.output())
        elif keep and changes and self._section.products and self._equals_unchanged(folder):
            _log.warning(
                "The build of %s is the same as the unchanged one, byte for byte. Check that --build "
                "compiles %s again after an edit.",
                *(label, ", ".join(changes)),
            )
        write_atomically(outcome, str(status))
        return build

    def _key(self, changes: Changes) -> str:
        identity = [self.checkout.digests, changes, self.command, self._section.products]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:12]

    def _equals_unchanged(self, folder: Path) -> bool:
        names = [each.name for each in folder.iterdir() if each.name != BUILD_ID_FILE]
        return filecmp.cmpfiles(folder, self._folder / self._key({}), names, shallow=False)[0] == names

    def _run(self, label: str, tree: Path, log: Path) -> int:
        # The worker takes the build down with it, however this process ends.
        worker, started = Worker(_Shell), time.monotonic()
        # A `git` in the build must not find the user's repository above the copy.
        environment = os.environ | {"GIT_CEILING_DIRECTORIES": str(self._folder)}
        log.write_bytes(b"")
        console = Console(stderr=True, quiet=not self._progress)

        def status_line() -> Text:
            with log.open("rb") as file:
                file.seek(max(0, log.stat().st_size - 1000))
                last = ["", *file.read().decode(errors="replace").splitlines()][-1]
            return Text(visible(f"{label}, {time.monotonic() - started:.0f} s: {last}"), no_wrap=True)

        try:
            with Live(console=console, get_renderable=status_line, refresh_per_second=1, transient=True):
                return worker.call("run", self.command, tree, environment, log, limit_s=self._section.limit_s)
        except CellError as error:
            raise AutotuneError(f"The build of {label} was lost ({error.detail}). See {log}.") from error
        finally:
            worker.stop()

    def _keep(self, tree: Path, folder: Path) -> bool:
        """Copy the products side by side, or else the whole tree. Return whether there were any."""
        draft = self._folder / "keeping"
        shutil.rmtree(draft, ignore_errors=True)
        if self._section.products:
            found = sorted({e for glob in self._section.products for e in tree.glob(glob) if e.is_file()})
            # Of files with one name the newest is kept, as an old build may have come with the checkout.
            if not (files := {e.name: e for e in sorted(found, key=lambda each: each.stat().st_mtime_ns)}):
                return False
            draft.mkdir()
            for name, path in files.items():
                if (target := path.resolve().name) != name and target in files:
                    (draft / name).symlink_to(target)
                else:
                    shutil.copy(path, draft / name)
        else:
            shutil.copytree(tree, draft, symlinks=True)
        (draft / BUILD_ID_FILE).write_text(folder.name)
        draft.rename(folder)
        return True


def _absolute_paths(command: str) -> list[Path]:
    """Return the absolute paths that a shell command names, bare, quoted or after a flag such as `-C`."""
    text = re.sub(r"\$HOME\b|\$\{HOME\}", "~", command)
    quoted = re.findall(r"""(?<=["'])[/~][^"']*""", text)
    bare = re.findall(r"""(?:(?<![\w./$})-])|(?<=\s-[A-Z]))[/~](?:\\ |[^\s'";&|=:])*""", text)
    return [Path(os.path.expanduser(each.replace("\\ ", " "))) for each in (*quoted, *bare)]  # noqa: PTH111


class _Shell:
    def run(self, command: str, folder: Path, environment: dict[str, str], log: Path) -> int:
        with log.open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            return subprocess.call(command, shell=True, cwd=folder, env=environment, **streams)  # type: ignore[arg-type]
