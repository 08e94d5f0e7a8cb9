"""The user's source tree, which is only ever read."""

import codecs
import hashlib
import logging
import os
import subprocess
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from autotune.errors import AutotuneError

# The new text of each edited file, by its path in the checkout. Lines end in "\n".
Changes: TypeAlias = Mapping[str, str]
# A folder with this in its .gitignore is a cache, such as our own builds, and never part of the source.
IGNORE_ALL = "*\n"

_log = logging.getLogger(__name__)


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
        self.revision = _revision(self.root)
        for link in (each for each in paths if each.is_dir() and not self.holds(each)):
            _log.warning("%s links to a folder outside the checkout, which the builds will share.", link)

    def holds(self, path: Path) -> bool:
        """Return whether the path, with its links followed, is in the checkout."""
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def find(self, name: str) -> str:
        """Return the one file whose path ends in `name`, so that a project is found inside another too.

        A link stands for its target, since a patch cannot edit a file through one.
        """
        targets = (os.path.realpath(self.root / each) for each in _ending_in(name, self.digests))
        path = self._one(name, {os.path.relpath(each, self.root) for each in targets}, "file")
        if path not in self.digests:
            raise AutotuneError(
                f"{self.root}: {name} is a link to {path}, which is not among the checkout's files, so no "
                "patch can change it. Put the file itself in the checkout."
            )
        return path

    def place_new(self, name: str) -> str:
        """Return the path for a new file, whose folder is found as `find` finds a file."""
        wanted = PurePosixPath(name)
        folders = {str(parent) for path in self.digests for parent in PurePosixPath(path).parents}
        folder = self._one(str(wanted.parent), _ending_in(str(wanted.parent), folders), "folder")
        path = str(PurePosixPath(folder, wanted.name))
        if path in self.digests:
            raise AutotuneError(f"{self.root / path}: the space would create this file, and it exists.")
        return path

    def text(self, path: str) -> str:
        """Return a file's text. It has no byte order mark, and Windows line ends are given as "\\n"."""
        text = self.original(path).decode("utf-8-sig", errors="surrogateescape")
        return text.replace("\r\n", "\n") if self._has_crlf(path) else text

    def encoded(self, path: str, text: str) -> bytes:
        """Return the bytes of an edited file, with the byte order mark and the line ends that it had."""
        encoding = "utf-8-sig" if self.original(path).startswith(codecs.BOM_UTF8) else "utf-8"
        text = text.replace("\n", "\r\n") if self._has_crlf(path) else text
        return text.encode(encoding, errors="surrogateescape")

    def original(self, path: str) -> bytes:
        """Return a file's bytes, or none for a file that is yet to be created."""
        if path not in self.digests:
            return b""
        file = self.root / path
        if (
            not file.is_file()
            or hashlib.sha256(content := file.read_bytes()).hexdigest() != self.digests[path]
        ):
            raise AutotuneError(f"{file}: it changed while the tuner was running. Run the command again.")
        return content

    def _has_crlf(self, path: str) -> bool:
        content = self.original(path)
        return 0 < content.count(b"\r\n") == content.count(b"\n")

    def _one(self, name: str, found: set[str], noun: str) -> str:
        if not found:
            raise AutotuneError(
                f"{self.root}: it has no {noun} {name}. Check --source; if the {noun} has moved, change "
                "`file` in a copy of the space."
            )
        if len(found) > 1:
            raise AutotuneError(
                f"{self.root}: {name} could be {' or '.join(sorted(found))}. Give a longer path."
            )
        return min(found)


def _ending_in(name: str, paths: Collection[str]) -> set[str]:
    return {name} if name in paths else {each for each in paths if each.endswith(f"/{name}")}


def _revision(root: Path) -> str:
    """Return the commit, or nothing if no repository tracks the folder."""
    commit = _git(root, "ls-files") and _git(root, "rev-parse", "--short", "HEAD").strip()
    edited = commit and _git(root, "status", "--porcelain", "--untracked-files=no", ".")
    return f"{commit} with local changes" if edited else commit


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
        ignore = path / ".gitignore"
        if path.name != ".git" and not (ignore.is_file() and ignore.read_bytes() == IGNORE_ALL.encode()):
            yield from _walk(path) if path.is_dir() and not path.is_symlink() else (path,)


def _digest(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()} {_digest(path.resolve()) if path.is_file() else ''}"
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
