"""Dispatch tables: the format and its lookup."""

from autotune.table.lookup import Choice, Lookup
from autotune.table.model import Axis, AxisKind, AxisValue, Table, Tool, Variant
from autotune.table.nodes import INCUMBENT, Leaf, Node, Split, SubsetSplit
from autotune.table.storage import load_table, save_table
