"""Measure kernel variants, learn a dispatch table and export it.

The public API is `__all__` here, and in `autotune.family`, `autotune.report` and `autotune.runtime`.
Names are imported on first use, so that reading a table needs only the standard library.
"""

import importlib
from typing import TYPE_CHECKING, Any

from autotune.version import VERSION

if TYPE_CHECKING:
    from autotune.checking import check_table, diff_tables
    from autotune.errors import AutotuneError
    from autotune.export import export as export_tables
    from autotune.learn import Evaluation, Fit, FitOptions, evaluate, fit
    from autotune.learn.estimator import VariantSelector
    from autotune.report import write_report
    from autotune.results.importing import import_files
    from autotune.results.loading import load_results
    from autotune.results.model import Results
    from autotune.results.speedups import Comparison, compare
    from autotune.runners.kernel.building import build
    from autotune.source.tuning import SourceTuning, tune_source
    from autotune.sweep.replaying import replay
    from autotune.sweep.sweeping import SweepOptions, sweep_fleet
    from autotune.sweep.sweeping import sweep as sweep_space
    from autotune.table import Choice, Lookup, Table, load_table, save_table
    from autotune.triton.recording import TritonRecording, record_triton
    from autotune.triton.tuning import tune_triton
    from autotune.tuning import Tuning, tune, tune_fleet

__version__ = VERSION
__all__ = [
    "AutotuneError",
    "Choice",
    "Comparison",
    "Evaluation",
    "Fit",
    "FitOptions",
    "Lookup",
    "Results",
    "SourceTuning",
    "SweepOptions",
    "Table",
    "TritonRecording",
    "Tuning",
    "VariantSelector",
    "build",
    "check_table",
    "compare",
    "diff_tables",
    "evaluate",
    "export_tables",
    "fit",
    "import_files",
    "load_results",
    "load_table",
    "record_triton",
    "replay",
    "save_table",
    "sweep_fleet",
    "sweep_space",
    "tune",
    "tune_fleet",
    "tune_source",
    "tune_triton",
    "write_report",
]

_MODULES = {
    "checking": ["check_table", "diff_tables"],
    "errors": ["AutotuneError"],
    "export": ["export_tables"],
    "learn": ["Evaluation", "Fit", "FitOptions", "evaluate", "fit"],
    "learn.estimator": ["VariantSelector"],
    "report": ["write_report"],
    "results.importing": ["import_files"],
    "results.loading": ["load_results"],
    "results.speedups": ["Comparison", "compare"],
    "results.model": ["Results"],
    "runners.kernel.building": ["build"],
    "source.tuning": ["SourceTuning", "tune_source"],
    "sweep.replaying": ["replay"],
    "sweep.sweeping": ["SweepOptions", "sweep_fleet", "sweep_space"],
    "table": ["Choice", "Lookup", "Table", "load_table", "save_table"],
    "triton.recording": ["TritonRecording", "record_triton"],
    "triton.tuning": ["tune_triton"],
    "tuning": ["Tuning", "tune", "tune_fleet"],
}
# At this level, `sweep` and `export` are the subpackages.
_INNER_NAMES = {"sweep_space": "sweep", "export_tables": "export"}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"autotune.{module}"), _INNER_NAMES.get(name, name))
    raise AttributeError(f"module 'autotune' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
