"""Sweeps: which cell next, when to stop sampling, and when to stop altogether."""
