"""Find the table and the space for a device."""

import logging
from os import PathLike
from pathlib import Path

from autotune.devices.protocol import Target
from autotune.errors import AutotuneError
from autotune.shipped import MODELS
from autotune.space.conditions import Conditions
from autotune.space.loading import built_in_spaces, load_space
from autotune.space.model import Space
from autotune.space.toolchain import probe
from autotune.table import Axis, Leaf, Table, Variant, load_table
from autotune.table.folders import table_files

_log = logging.getLogger(__name__)


def find_tables(
    source: Table | str | PathLike[str], space: str | PathLike[str] | None
) -> tuple[list[Table], Space]:
    """Return the tables of a file, a folder or a built-in space, together with their space."""
    if isinstance(source, Table):
        tables = [source]
    elif str(source) in built_in_spaces():
        tables, space = list(map(load_table, table_files(MODELS / source))), space or source
    else:
        path = Path(source)
        tables = list(map(load_table, table_files(path) or [path]))
    if space is None and tables[0].space not in built_in_spaces():
        raise AutotuneError(
            f"The table is of {tables[0].space!r}, which is not built in. Pass space=ITS.toml."
        )
    loaded = load_space(space or tables[0].space)
    for table in tables:
        if not {axis.name for axis in table.axes} <= set(loaded.axis_names) or table.space != loaded.name:
            raise AutotuneError(
                f"The table for {table.space} on {table.arch} was not fitted for {loaded.path}."
            )
    return tables, loaded


def table_for_device(tables: list[Table], space: Space, target: Target, card: str) -> Table:
    """Return this card's table, or else its arch's, or else one that always gives the incumbent."""
    if matching := [table for table in tables if table.arch == target.arch]:
        return next((table for table in matching if table.provenance.get("device") == card), matching[0])
    _log.warning("No table of %s was measured on %s. Using the incumbent.", space.name, target.arch)
    toolchain = probe(space, {})
    conditions = Conditions(space, target.facts, toolchain)
    suitable = {each.name: each for each in space.variants if conditions.suits_arch(each)}
    preferred = [name for table in tables for name in table.overall if name in suitable]
    overall = tuple(dict.fromkeys([*preferred, *suitable]))
    return Table(
        space=space.name,
        arch=target.arch,
        axes=tuple(Axis(axis.name, axis.kind) for axis in space.axes),
        variants=tuple(Variant(each.name, each.requires) for each in space.variants),
        root=Leaf((None, *overall)),
        overall=overall,
        features=space.features,
        incumbent=space.incumbent,
        facts=target.facts,
        toolchain=toolchain,
    )
