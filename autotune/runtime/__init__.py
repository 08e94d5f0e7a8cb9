"""Running the variant that a table chooses."""

from autotune.runtime.dispatcher import Dispatcher

__all__ = ["Dispatcher"]
