"""The search among a kernel's configurations, which serves `grid`, `search` and `--trials`."""
