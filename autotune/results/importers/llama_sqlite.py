"""An SQLite database into which the SQL output of `llama-bench` or `test-backend-ops` was piped."""

from autotune.results.importers import Importer, Source, backend_ops, llama_bench
from autotune.results.model import Results
from autotune.results.text.records import sqlite_sheets


def _read(source: Source) -> list[Results]:
    sheets = sqlite_sheets(source.path, ("llama_bench", "test", "test_backend_ops"))
    cases = [row for sheet in sheets for row in backend_ops.rows_of(sheet)]
    found = backend_ops.to_results(source, cases) if cases else []
    if not cases or any("avg_ts" in sheet.rows for sheet in sheets):
        found += llama_bench.to_results(source, sheets)
    return found


PLUGINS = (
    Importer(
        "llama-sqlite", "A database of llama.cpp's tools.", lambda source: 0.8 * (not source.text), _read
    ),
)
