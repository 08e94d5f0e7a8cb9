"""Timing the variants of one problem: executors, rounds, the stopping rule, verification and contention."""
