"""Measure kernel variants, learn a dispatch table and export it."""
