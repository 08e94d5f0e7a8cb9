"""The exports for GiMMiK."""

from autotune.export.gimmik import config, python
from autotune.export.plugin import Exporter

PLUGINS = (
    Exporter("gimmik", "GiMMiK's JSON configuration for PTX", ".json", config.render),
    Exporter(
        "gimmik-python", "a module that orders a GiMMiK generator's kernels", "_order.py", python.render
    ),
)
