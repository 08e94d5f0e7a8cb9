"""Run the variant that a table chooses. docs/dispatcher.md is the guide."""

from autotune.runtime.dispatcher import Dispatcher

__all__ = ["Dispatcher"]
