"""Read and write users' files, with errors that name the file."""

import errno
import os
import secrets
import shutil
import signal
import tempfile
from pathlib import Path

from autotune.errors import AutotuneError

SQLITE_MAGIC = b"SQLite format 3\0"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# What another program says, or dies of, when it cannot write.
_NO_ROOM_WORDS = (*map(os.strerror, NO_ROOM), str(signal.strsignal(signal.SIGXFSZ)))
_SCRATCH_BYTES = 1 << 18


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise AutotuneError(f"{path}: cannot read it: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        if starts_with(path, SQLITE_MAGIC):
            raise AutotuneError(f"{path}: that is a results store. Check the order of the files.") from error
        raise AutotuneError(f"{path}: not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def starts_with(path: Path, magic: bytes) -> bool:
    """Return whether `path` is a file that opens with these bytes. A pipe is left unread."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(magic)) == magic
    except OSError as error:
        raise AutotuneError(f"{path}: cannot read it: {error.strerror}.") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, so that a failure leaves the old file whole."""
    data = content.encode() if isinstance(content, str) else content
    check_writable(path)
    try:
        if path.exists() and not path.is_file():
            # A pipe, /dev/stdout or /dev/null is written to, and never replaced.
            path.write_bytes(data)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.parent / f".autotune-{secrets.token_hex(6)}"
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                # A network file system may report a full disk no earlier than this.
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from error


def check_writable(path: Path) -> None:
    """Refuse an output that could not or should not be written, before the work that makes it."""
    try:
        if path.is_dir():
            raise AutotuneError(f"{path}: that is a folder. Name a file.")
        if path.is_file():
            if starts_with(path, SQLITE_MAGIC):
                raise AutotuneError(f"{path}: that is a results store, and would be lost. Name another file.")
            path.open("r+b").close()
        elif path.exists():
            return
        _try_writing_in(path.resolve().parent)
    except OSError as error:
        raise unwritable(path, error) from error


def check_folder(folder: Path) -> None:
    """Refuse an output folder that cannot be written. It need not exist yet."""
    try:
        _try_writing_in(folder.resolve())
    except OSError as error:
        raise unwritable(folder, error) from error


def _try_writing_in(folder: Path) -> None:
    tempfile.TemporaryFile(dir=next(filter(Path.exists, (folder, *folder.parents)))).close()


def unwritable(place: object, error: OSError) -> AutotuneError:
    fix = "Free some space" if error.errno in NO_ROOM else "Check the path and its permissions"
    return AutotuneError(f"{place}: cannot write it: {error.strerror}. {fix}.")


def refuse_full_disk(failure: str) -> None:
    """Raise if a compiler's or a kernel's failure may really be due to a full disk."""
    cause = next((each for each in _NO_ROOM_WORDS if each in failure), None)
    try:
        with tempfile.TemporaryFile() as scratch:
            scratch.write(bytes(_SCRATCH_BYTES))
    except OSError as error:
        cause = cause or error.strerror
    if cause:
        raise AutotuneError(
            f"Temporary files cannot be written: {cause}. Free some space in "
            f"{os.environ.get('TMPDIR') or '/tmp'}, or name another folder in TMPDIR, and run this again."
        )
