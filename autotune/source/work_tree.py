"""The copy of the checkout in which the user's build command runs."""

import hashlib
import json
import math
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autotune.files import write_atomically
from autotune.source.checkout import Changes, Checkout


class WorkTree:
    """One copy serves every build, so that the user's build system compiles only what an edit reaches.

    Between builds the copy is moved into `parked`. A kept program that looks for its libraries at their path
    in the copy then cannot load those of a later build. A copy that is found outside `parked` was left by an
    interrupted build, and may hold half-written objects that look up to date, so it is thrown away.
    """

    def __init__(self, checkout: Checkout, folder: Path) -> None:
        self._checkout, self._folder, self._parked = checkout, folder, folder / "parked"

    @contextmanager
    def holding(self, changes: Changes) -> Iterator[Path]:
        """Give the copy, with these edits and no others. After an exception it is not used again."""
        for interrupted in self._folder.glob("tree-*"):
            shutil.rmtree(interrupted, ignore_errors=True)
        self._parked.mkdir(parents=True, exist_ok=True)
        manifest = self._folder / "files.json"
        if parked := next(self._parked.iterdir(), None):
            tree, written = parked.rename(self._folder / parked.name), json.loads(manifest.read_bytes())
        else:
            # The name is new, so a compiler that outlived an interrupted build cannot write into this copy.
            tree, written = self._folder / f"tree-{secrets.token_hex(4)}", {}
        write_atomically(manifest, json.dumps(self._update(tree, written, changes)))
        yield tree
        tree.rename(self._parked / tree.name)

    def _update(self, tree: Path, written: dict[str, str], changes: Changes) -> dict[str, str]:
        """Write only the files that differ, so that the others keep their times. Return all the digests."""
        edited = {path: self._checkout.encoded(path, text) for path, text in changes.items()}
        wanted = self._checkout.digests | {path: hashlib.sha256(e).hexdigest() for path, e in edited.items()}
        for path in written.keys() - wanted.keys():
            (tree / path).unlink(missing_ok=True)
        root, stale = self._checkout.root, [each for each in wanted if written.get(each) != wanted[each]]
        # The checkout may hold objects of its own. Files keep their order of age, with the edited ones last,
        # so that the build system remakes what it would remake there, and all that an edit reaches.
        for path in sorted(stale, key=lambda e: math.inf if e in edited else (root / e).lstat().st_mtime_ns):
            source, copy = root / path, tree / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            if source.is_symlink():
                copy.symlink_to(self._link_target(source))
                continue
            copy.write_bytes(edited[path] if path in edited else self._checkout.original(path))
            if source.exists():
                copy.chmod(source.stat().st_mode | stat.S_IWUSR)
            os.utime(copy, ns=(time.time_ns(),) * 2)
        return wanted

    def _link_target(self, link: Path) -> Path:
        """Return a target that stays inside the copy if the link's is inside the checkout."""
        target = Path(os.path.realpath(link))
        return Path(os.path.relpath(target, link.parent)) if self._checkout.holds(link) else target
