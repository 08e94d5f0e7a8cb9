"""A folder of one space's tables: `ARCH.json`, and `ARCH.DEVICE.json` for each further card."""

from pathlib import Path

from autotune.table.model import Table
from autotune.table.storage import load_table


def table_files(folder: Path) -> list[Path]:
    """An arch's first file is the one that serves the cards that have no table."""
    return sorted(folder.glob("*.json"), key=lambda path: ("." in path.stem, path.name))


def tables_beside(folder: Path, new: Table) -> list[Table]:
    """One table for each arch and card, but for those from before the axes became those of `new`."""
    axes = [(axis.name, axis.kind) for axis in new.axes]
    found: dict[tuple[str, str], Table] = {}
    for each in map(load_table, table_files(folder)):
        can_be_told = _card(each) or all(arch != each.arch for arch, _ in found)
        if can_be_told and [(axis.name, axis.kind) for axis in each.axes] == axes:
            found.setdefault((each.arch, _card(each)), each)
    return list((found | {(new.arch, _card(new)): new}).values())


def _card(table: Table) -> str:
    return str(table.provenance.get("device") or "")
