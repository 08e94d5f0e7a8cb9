"""The C header, and the parts of it that other exports of C code share."""

from autotune.export.c import header, names
from autotune.export.plugin import Exporter
from autotune.export.variants import KEEP

PLUGINS = (Exporter("c", "a C99 and C++ header", ".h", header.render, (names.NAME, KEEP)),)
