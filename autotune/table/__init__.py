"""Dispatch tables: the format and its lookup."""

from autotune.table.lookup import Choice, Lookup
from autotune.table.model import (
    INCUMBENT,
    Axis,
    AxisKind,
    AxisValue,
    Leaf,
    Node,
    Split,
    SubsetSplit,
    Table,
    Tool,
    Variant,
)
from autotune.table.storage import load_table, save_table
