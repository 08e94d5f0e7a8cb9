"""Where the kernels, spaces and tables that ship with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "search_spaces").is_dir() else _PACKAGE.parent

KERNELS = _ROOT / "kernels"
MODELS = _ROOT / "models"
SPACES = _ROOT / "search_spaces"
