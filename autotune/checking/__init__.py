"""Whether a table still holds, and how it differs from another."""

from autotune.checking.difference import Difference, Disagreement, diff_tables
from autotune.checking.drift import Drift
from autotune.checking.verdict import Check, check_table
