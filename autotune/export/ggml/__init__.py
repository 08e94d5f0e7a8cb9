"""The exports for ggml's source."""

from autotune.export.c.names import NAME
from autotune.export.ggml import function, inline, override, units
from autotune.export.ggml.returns import RETURNS
from autotune.export.plugin import Exporter
from autotune.export.variants import KEEP

PLUGINS = (
    Exporter(
        "ggml",
        "a function for ggml-cuda.cu",
        ".cuh",
        function.render,
        (NAME, RETURNS, units.BUILD_FLAG, KEEP),
        insertions=inline.insertions,
    ),
    Exporter(
        "ggml-inline",
        "lines for the functions in which ggml already chooses",
        "-inline.txt",
        inline.render,
        (RETURNS, inline.INTO),
        insertions=inline.insertions,
    ),
    Exporter("override", "code that forces one of ggml's paths", ".cuh", override.render, takes_tables=False),
)
