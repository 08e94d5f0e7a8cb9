"""Removing the names of the user, the host and their folders from text."""

import getpass
import os
import re
import socket
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from autotune.shipped import KERNELS

# An absolute path's folders. It may follow an option such as -I, but not a word, as in "ptx/cstream/x128".
_FOLDERS = re.compile(r"(?:(?<![\w.+)>-])|(?<=-[IL]))(?:/+[^/\s\"':;,()<>]+)+(?=/)")
_PUBLIC_FOLDERS = re.compile(r"/(opt/rocm[\d.-]*|usr|dev|sys|lib(64)?)(/|$)")
# These parts of a fingerprint describe only the card and the method, and must stay comparable.
_PUBLIC_KEYS = ("device", "compute_units", "timing")


class Anonymiser:
    def __init__(self) -> None:
        users = {os.environ.get(name) for name in ("USER", "LOGNAME", "SUDO_USER")}
        folders = {KERNELS.parent, Path(sys.prefix), Path(tempfile.gettempdir())}
        # A container's user may have neither a name nor a home.
        with suppress(KeyError, OSError, RuntimeError):
            folders |= {Path.cwd(), Path.home()}
            users |= {Path.home().name, getpass.getuser()}
        hosts = {socket.gethostname(), os.environ.get("HOSTNAME", "")}
        hosts |= {each.partition(".")[0] for each in hosts}
        # These are matched whole, because they may contain spaces.
        own = {str(form) for each in folders for form in (each, each.resolve()) if len(form.parts) > 2}
        self._own_folders = _any_of(own, "", r"(?![\w-])")
        self._hosts = _any_of(hosts, "(?i)(?<![a-z0-9<])", "(?![a-z0-9])")
        self._users = _any_of(set(filter(None, users)), "(?<![A-Za-z0-9<])", "(?![A-Za-z0-9])")

    def text(self, text: str) -> str:
        """Return the text with only the last part of each path, except those of the system and ROCm."""
        text = self._own_folders.sub("/folder", text)
        text = _FOLDERS.sub(lambda found: found[0] if _PUBLIC_FOLDERS.match(found[0]) else "<path>", text)
        return self._users.sub("<user>", self._hosts.sub("<host>", text))

    def fingerprint(self, fingerprint: Mapping[str, Any]) -> dict[str, Any]:
        return {key: each if key in _PUBLIC_KEYS else self.text(each) for key, each in fingerprint.items()}


def _any_of(texts: set[str], before: str, after: str) -> re.Pattern[str]:
    longest_first = sorted(filter(None, texts), key=len, reverse=True)
    return re.compile(f"{before}(?:{'|'.join(map(re.escape, longest_first)) or '(?!)'}){after}")
