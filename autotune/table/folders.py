"""A folder of one space's tables: `ARCH.json`, and `ARCH.DEVICE.json` for each further card."""

from pathlib import Path

from autotune.table.model import Table
from autotune.table.storage import load_table


def table_files(folder: Path) -> list[Path]:
    """Return a folder's tables. An arch's first file serves the cards that have no table of their own."""
    return sorted(folder.glob("*.json"), key=lambda path: ("." in path.stem, path.name))


def tables_beside(folder: Path, new: Table) -> list[Table]:
    """Return the folder's tables, one for each arch and card, but not those with other axes than `new`."""
    axes = [(axis.name, axis.kind) for axis in new.axes]
    found: dict[tuple[str, str], Table] = {}
    for each in map(load_table, table_files(folder)):
        can_be_told = _card(each) or all(arch != each.arch for arch, _ in found)
        if can_be_told and [(axis.name, axis.kind) for axis in each.axes] == axes:
            found.setdefault((each.arch, _card(each)), each)
    return list((found | {(new.arch, _card(new)): new}).values())


def _card(table: Table) -> str:
    return str(table.provenance.get("device") or "")
