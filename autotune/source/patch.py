"""Edited files as a patch that `git apply` and `patch -p1` take in the checkout's folder."""

import difflib
import io
import os

from autotune.source.checkout import Changes, Checkout


def unified_diff(checkout: Checkout, changes: Changes) -> bytes:
    lines = []
    for path in sorted(changes):
        old, new = checkout.original(path), checkout.encoded(path, changes[path])
        # A tab marks the end of a name that has spaces.
        name = os.fsencode(path) + b"\t" * (" " in path)
        old_name = b"a/" + name if path in checkout.digests else b"/dev/null"
        sides = (io.BytesIO(each).readlines() for each in (old, new))
        for line in difflib.diff_bytes(
            difflib.unified_diff, next(sides), next(sides), old_name, b"b/" + name
        ):
            lines.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(lines)
