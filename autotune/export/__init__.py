"""Tables as code and as text. Each format is an `Exporter` in the `PLUGINS` of a module here."""

from autotune.export.exporting import export
from autotune.export.plugin import EXPORTERS
from autotune.export.text import rule_text
