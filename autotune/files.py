"""Reading and writing users' files, with errors that name the file."""

import secrets
from pathlib import Path

from autotune.errors import AutotuneError


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise AutotuneError(f"{path}: cannot read it: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise AutotuneError(f"{path}: not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, so that a failure leaves the old file whole."""
    draft = path.parent / f".{path.name}.{secrets.token_hex(4)}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AutotuneError(f"{path}: cannot write it: {error.strerror}.") from error
