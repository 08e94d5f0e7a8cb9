"""A lock on a physical card, which all users of a machine share. It is released when its process ends."""

import logging
import os
import re
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path

from autotune.errors import AutotuneError

_log = logging.getLogger(__name__)
# The folder is not under TMPDIR, which differs between users and between batch jobs.
_FOLDER = "/tmp/dispatch-autotune-locks"
# A process that has just been told to stop may take this long to release the lock.
_WAIT_S = 0.5
_NOTE_CHARACTERS = 300


class DeviceBusyError(AutotuneError):
    """Another sweep or check holds the card."""


class CardLock:
    """Creating this takes the lock. Its key is the PCI address, which CUDA_VISIBLE_DEVICES cannot change."""

    def __init__(self, pci_bus_id: str) -> None:
        from filelock import FileLock, Timeout

        address = normal_address(pci_bus_id)
        folder = Path(os.environ.get("AUTOTUNE_LOCKS") or _FOLDER)
        self._note = folder / f"{address}.holder"
        self._lock = FileLock(folder / f"{address}.lock", mode=0o666, thread_local=False)
        try:
            # The folder is not sticky, so that anyone can replace the note of a holder that was killed.
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
                folder.chmod(0o777)
            self._lock.acquire(timeout=_WAIT_S)
        except Timeout as error:
            raise DeviceBusyError(
                f"The card at {address} is being timed by {self._holder()}. Wait for that to end, or choose "
                "another --device."
            ) from error
        except OSError as error:
            _log.warning(
                "The card cannot be locked against other sweeps (%s: %s). Set AUTOTUNE_LOCKS to a folder "
                "that all users can write.",
                *(folder, error.strerror),
            )
            return
        with suppress(OSError):
            self._note.unlink(missing_ok=True)
            with self._note.open("x", encoding="utf-8", errors="replace") as note:
                os.fchmod(note.fileno(), 0o644)
                note.write(_describe_this_process())

    def release(self) -> None:
        if self._lock.is_locked:
            with suppress(OSError):
                self._note.unlink()
            self._lock.release()

    def _holder(self) -> str:
        try:
            with self._note.open(encoding="utf-8", errors="replace") as note:
                text = "".join(filter(str.isprintable, note.read(_NOTE_CHARACTERS)))
        except OSError:
            text = ""
        return text or "another sweep or check"


def normal_address(pci_bus_id: str) -> str:
    """Return one spelling of a PCI address. Libraries differ in case and in the width of the domain."""
    match = re.fullmatch(r"(?:([0-9a-f]+):)?([0-9a-f]+):([0-9a-f]+)\.([0-9a-f])", pci_bus_id.strip().lower())
    if not match:
        return re.sub(r"\W", "_", pci_bus_id)
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*(int(each or "0", 16) for each in match.groups()))


def _describe_this_process() -> str:
    import pwd

    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = f"user {os.getuid()}"
    program, *arguments = map(Path, sys.argv[:3] or [""])
    # Under `python -m`, the program is its package's __main__.py.
    name = program.parent.name if program.name == "__main__.py" else program.name
    command = shlex.join([name, *(each.name for each in arguments)])
    return f"process {os.getpid()} of {user} since {time.strftime('%Y-%m-%d %H:%M')} ({command})"
