"""The exports for ggml's source."""
