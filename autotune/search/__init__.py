"""Choosing the next cell to time: the initial design, acquisition, crossovers and thresholds."""
