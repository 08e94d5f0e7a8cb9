"""The `measurements_HARDWARE.csv` of Helion's ahead-of-time tuning."""

import re
from collections.abc import Sequence

from autotune.results.importers import Importer, Source
from autotune.results.importers.tuner import as_params, json_cells, only_sheet, problem_frame, tuner_results
from autotune.results.model import POOLED_MODEL, Results
from autotune.results.text.parameters import variant_name
from autotune.results.text.sheets import has_header
from autotune.results.text.tidy import labels
from autotune.results.text.timings import read_timings
from autotune.results.text.units import unit_of

_COLUMNS = ("kernel_name", "config", "shape_features", "timing_ms")
_REDUNDANT = re.compile(r"arg\d+_(ndim|numel|dtype_size|dtype_cat)")


def _recognises(keys: Sequence[str]) -> bool:
    return set(_COLUMNS) <= set(keys)


def _detect(source: Source) -> float:
    return 0.9 * has_header(source.text, _recognises)


def _read(source: Source) -> list[Results]:
    sheet = only_sheet(source, _recognises)
    titles = sheet.titles
    kernel, config, shape, timing = map(titles.__getitem__, _COLUMNS)
    configs = {cell: as_params(each) for cell, each in json_cells(sheet, config).items()}
    shapes = json_cells(sheet, shape)
    for features in shapes.values():
        for name in [name for name in features if _REDUNDANT.fullmatch(name)]:
            source.columns.skipped[name] = "it follows from the sizes and the type"
            del features[name]
    times = read_timings(sheet, timing, unit_of("ms")).columns()["time"]
    # On ROCm, the file's name holds the arch. On CUDA it holds only the card's name.
    arch = re.search(r"rocm_(gfx[0-9a-f]+)", source.path.name)
    found = []
    for name, rows in sheet.rows.groupby(labels(sheet, kernel), observed=True):
        samples = problem_frame(source, [shapes[cell] for cell in rows[shape]]).set_index(rows.index)
        # Shapes that a key function maps to the same features are not repeats of each other.
        hashes = titles.get("shape_hash")
        if hashes and rows.groupby(shape, observed=True)[hashes].nunique().max() > 1:
            samples[POOLED_MODEL] = rows[hashes].astype(str)
        if "config_hash" in titles:
            variants = "config_" + rows[titles["config_hash"]].astype(str)
        else:
            variants = rows[config].astype(str).map(lambda cell: variant_name(configs[cell]))
        params = {variant: configs[cell] for variant, cell in zip(variants, rows[config], strict=True)}
        samples = samples.assign(variant=variants, time=times[rows.index])
        found.append(
            tuner_results(
                source, samples, params, tool="Helion", space=str(name), arch=arch[1] if arch else ""
            )
        )
    return found


PLUGINS = (
    Importer("helion", "Helion's measurements_*.csv.", _detect, _read, pattern="measurements_*_*_*.csv"),
)
