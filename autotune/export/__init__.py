"""Tables as code and as text."""

from autotune.export.targets import FORMATS, export
from autotune.export.text import rule_text
