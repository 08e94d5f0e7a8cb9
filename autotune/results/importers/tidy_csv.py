"""Tidy CSV, which has a row for each measurement."""

from dataclasses import replace

from autotune.errors import AutotuneError
from autotune.results.importers import Importer, Source
from autotune.results.model import Results
from autotune.results.text.sheets import Sheet, has_header
from autotune.results.text.tidy import MEASURES, has_measure, is_tidy, read_tidy
from autotune.table import Variant


def _detect(source: Source) -> float:
    if has_header(source.text, is_tidy):
        return 0.9
    # Without a `variant` column, the file holds one variant.
    return 0.2 * ("variants" not in source.options and has_header(source.text, has_measure))


def read_sheets(source: Source, sheets: list[Sheet]) -> list[Results]:
    """Return the results in tidy sheets. The user's label renames their variant, if they have only one."""
    if not sheets:
        raise AutotuneError(f"{source.path}: it holds no timings: no column is one of {', '.join(MEASURES)}.")
    ignore = source.options.get("ignore", ())
    found = [each for sheet in sheets for each in read_tidy(sheet, ignore, source.variant)]
    if len({variant.name for each in found for variant in each.run.variants}) > 1:
        source.refuse_label()
    if not (label := source.label):
        return found
    return [
        Results(replace(e.run, variants=(Variant(label),)), e.samples.assign(variant=label)) for e in found
    ]


def _read(source: Source) -> list[Results]:
    return read_sheets(source, source.sheets(is_tidy) or source.sheets(has_measure))


PLUGINS = (Importer("tidy-csv", "A table with a row for each measurement.", _detect, _read),)
