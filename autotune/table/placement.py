"""Which file of a folder a table belongs in."""

import re
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.table.model import Table
from autotune.table.storage import load_table


def table_path(folder: Path, table: Table) -> Path:
    """Return `ARCH.json`, or `ARCH.DEVICE.json` if the first holds the table of another card."""
    first, device = folder / f"{file_name(table.arch)}.json", table.provenance.get("device")
    try:
        is_taken = first.exists() and load_table(first).provenance.get("device") != device
    except AutotuneError as error:
        raise AutotuneError(f"{error} Move it away first: it may be the table of another card.") from error
    if is_taken:
        return folder / f"{first.stem}.{file_name(device or 'unknown')}.json"
    return first


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_+-]+", "-", text).strip("-") or "unknown"
