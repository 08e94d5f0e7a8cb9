"""The exports for ggml's source."""

from autotune.export.c.names import NAME
from autotune.export.ggml import function, override, units
from autotune.export.plugin import Exporter

_OPTIONS = (NAME, function.RETURNS, units.BUILD_FLAG)
PLUGINS = (
    Exporter("ggml", "a function for ggml-cuda.cu", ".cuh", function.render, _OPTIONS),
    Exporter("override", "code that forces one of ggml's paths", ".cuh", override.render, takes_tables=False),
)
