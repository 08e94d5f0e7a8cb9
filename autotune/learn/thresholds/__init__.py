"""Threshold tables: for each type, the batch sizes at which the choice changes, and at most one other cut."""
