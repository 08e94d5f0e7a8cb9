"""Tuning a source tree: edit a copy of it, build it the user's way, and write the winners as a patch."""
