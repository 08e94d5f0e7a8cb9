"""Spaces: the TOML file as typed objects, the arch catalogue, and workloads."""
