"""The user's source tree, which is only ever read."""

import hashlib
import os
import subprocess
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from autotune.errors import AutotuneError

# The new text of each edited file, by its path in the checkout. Lines end in "\n".
Changes: TypeAlias = Mapping[str, str]


class Checkout:
    """The files that git tracks or would add, or all files outside a repository, but none under `out`."""

    def __init__(self, root: Path, out: Path) -> None:
        if not root.is_dir():
            raise AutotuneError(f"--source {root}: that is not a folder.")
        self.root, out = root.resolve(), out.resolve()
        if self.root.is_relative_to(out):
            raise AutotuneError(f"--out {out} holds the checkout, which is never written to. Name another.")
        paths = sorted({path for path in _files(self.root) if not path.is_relative_to(out)})
        if not paths:
            raise AutotuneError(f"--source {root}: it holds no files.")
        try:
            self.digests = {path.relative_to(self.root).as_posix(): _digest(path) for path in paths}
        except OSError as error:
            raise AutotuneError(f"{error.filename}: cannot read it: {error.strerror}.") from error

    @cached_property
    def revision(self) -> str:
        """The commit as git describes it, or nothing outside a repository."""
        commit = _git(self.root, "rev-parse", "--short", "HEAD").strip()
        edited = _git(self.root, "status", "--porcelain", "--untracked-files=no", ".")
        return f"{commit} with local changes" if commit and edited else commit

    def find(self, name: str) -> str:
        """Return the one file whose path ends in `name`, so that a project is found inside another too."""
        return self._one(name, set(self.digests), "file")

    def place_new(self, name: str) -> str:
        """Return the path for a new file, whose folder is found as `find` finds a file."""
        wanted = PurePosixPath(name)
        folders = {str(parent) for path in self.digests for parent in PurePosixPath(path).parents}
        path = str(self._one(str(wanted.parent), folders, "folder") / PurePosixPath(wanted.name))
        if path in self.digests:
            raise AutotuneError(f"{self.root / path}: the space would create this file, and it exists.")
        return path

    def text(self, path: str) -> str:
        """Return a file's text. If all its lines end as on Windows, they are given as ending in "\\n"."""
        text = self.original(path).decode(errors="surrogateescape")
        return text.replace("\r\n", "\n") if self._has_crlf(path) else text

    def encoded(self, path: str, text: str) -> bytes:
        """Return the bytes of an edited file, with the line endings that it had."""
        return (text.replace("\n", "\r\n") if self._has_crlf(path) else text).encode(errors="surrogateescape")

    def original(self, path: str) -> bytes:
        """Return a file's bytes, or none for a file that is yet to be created."""
        return (self.root / path).read_bytes() if path in self.digests else b""

    def _has_crlf(self, path: str) -> bool:
        content = self.original(path)
        return 0 < content.count(b"\r\n") == content.count(b"\n")

    def _one(self, name: str, paths: set[str], noun: str) -> str:
        found = [name] if name in paths else sorted(each for each in paths if each.endswith(f"/{name}"))
        if not found:
            raise AutotuneError(
                f"{self.root}: it has no {noun} {name}. Check --source; if the {noun} has moved, change "
                "`file` in a copy of the space."
            )
        if len(found) > 1:
            raise AutotuneError(f"{self.root}: {name} could be {' or '.join(found)}. Give a longer path.")
        return found[0]


def _files(folder: Path) -> Iterator[Path]:
    listed = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    for path in (folder / name for name in listed) if listed else _walk(folder):
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and path != folder:
            # Git lists a submodule as one entry.
            yield from _files(path)


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name != ".git":
            yield from _walk(path) if path.is_dir() and not path.is_symlink() else (path,)


def _digest(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _git(folder: Path, *arguments: str) -> str:
    """Return git's output, or nothing if git is missing or the folder is in no repository."""
    # Without this flag, `git status` would rewrite the user's index.
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        return os.fsdecode(subprocess.run(command, capture_output=True, check=True).stdout)
    except (OSError, subprocess.CalledProcessError):
        return ""
