"""Everything that a plug-in needs: the four kinds of declaration, and the types that they exchange.

docs/plugins.md is the guide, and examples/plugin is a whole package.
"""

from autotune.devices import DevicePlugin, MonitorSpec
from autotune.devices.protocol import CompileError, Compiler, Device, DeviceError, DeviceInfo, Sensors, Target
from autotune.export.plugin import Exporter, Option
from autotune.export.request import Request
from autotune.results.importers import Importer, Source
from autotune.runners import (
    CellError,
    OutOfTimeError,
    Runner,
    RunnerPlugin,
    Sample,
    Setup,
    Status,
    read_options,
)
from autotune.table import INCUMBENT, Leaf, Split, SubsetSplit

__all__ = [
    "INCUMBENT",
    "CellError",
    "CompileError",
    "Compiler",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "DevicePlugin",
    "Exporter",
    "Importer",
    "Leaf",
    "MonitorSpec",
    "Option",
    "OutOfTimeError",
    "Request",
    "Runner",
    "RunnerPlugin",
    "Sample",
    "Sensors",
    "Setup",
    "Source",
    "Split",
    "Status",
    "SubsetSplit",
    "Target",
    "read_options",
]
