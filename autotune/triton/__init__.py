"""Tuning an existing `@triton.autotune` kernel: its launches are recorded, and then swept."""
