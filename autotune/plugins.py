"""The one registry of runners, devices, importers and exporters.

A built-in plug-in is found in the `PLUGINS` tuple of a module directly inside its kind's package. Another
package joins through an entry point in the kind's group, such as `autotune.exporters`.
"""

from __future__ import annotations

import importlib
import logging
import pkgutil
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import entry_points
from typing import Generic, Protocol, TypeVar

from autotune.errors import AutotuneError, suggest

_log = logging.getLogger(__name__)


class Named(Protocol):
    @property
    def name(self) -> str: ...


P = TypeVar("P", bound=Named)


class Registry(Generic[P]):
    """The plug-ins of one kind. `noun` names the kind in messages, and `package` holds the built-in ones."""

    def __init__(self, plugin_class: type[P], noun: str, package: str, group: str) -> None:
        self._class, self._noun, self._package, self._group = plugin_class, noun, package, group

    def __iter__(self) -> Iterator[P]:
        """Iterate over the built-in plug-ins and then those of other packages, each in order of name."""
        return iter([*self._built_in.values(), *self._installed.values()])

    def names(self) -> list[str]:
        return [plugin.name for plugin in self]

    def get(self, name: str) -> P:
        """Return the plug-in of this name. Other packages are loaded only if no built-in one has it."""
        if (plugin := self._built_in.get(name) or self._installed.get(name)) is None:
            raise AutotuneError(f"There is no {self._noun} {name!r}. {suggest(name, self.names())}")
        return plugin

    @cached_property
    def _built_in(self) -> dict[str, P]:
        children = pkgutil.iter_modules(importlib.import_module(self._package).__path__, f"{self._package}.")
        modules = [importlib.import_module(child.name) for child in children]
        found = {plugin.name: plugin for module in modules for plugin in getattr(module, "PLUGINS", ())}
        return dict(sorted(found.items()))

    @cached_property
    def _installed(self) -> dict[str, P]:
        found: dict[str, P] = {}
        for entry in entry_points(group=self._group):
            # A fault in somebody else's package must not disable the commands that do not use it.
            try:
                plugin = entry.load()
                if not isinstance(plugin, self._class):
                    raise TypeError(f"it must be an instance of {self._class.__name__}")
                if plugin.name in self._built_in or plugin.name in found:
                    raise ValueError(f"the name {plugin.name!r} is taken")
            except Exception as error:
                _log.warning("Leaving out the %s %s: %s", self._noun, entry.value, error)
            else:
                found[plugin.name] = plugin
        return dict(sorted(found.items()))
