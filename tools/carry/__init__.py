"""Carry measurements across an edit that leaves an arch's launches and machine code as they were."""
