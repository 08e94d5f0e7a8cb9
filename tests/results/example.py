"""The run that tests/fixtures/store-v1.sqlite and store-v2.sqlite hold. Its times are made up."""

from dataclasses import replace

from autotune.expr import Version, parse
from autotune.results.model import Cell, Run, Status
from autotune.results.store import Store
from autotune.table import Tool, Variant

RUN = Run(
    space="matmul",
    arch="gfx908",
    axes={"type": "category", "n": "int", "density": "float"},
    variants=(
        Variant("vec", parse("n <= 8"), None, "0a1b", {"rows": 2}, "true"),
        Variant("blas", source_hash="2c3d"),
    ),
    features={"pairs": parse("n // 2")},
    incumbent=parse('"blas"'),
    group_by=("density",),
    facts={"arch.family": "cdna", "arch.wave_sizes": (64,)},
    toolchain={"rocm": Tool(Version(6, 4, 1), ("HIP_VERSION_MAJOR",), "hip/hip_version.h"), "lib": Tool()},
    fingerprint={"device": "Example card", "driver": "1.0"},
    notes=("Made up for tests.",),
)
CELLS = [
    Cell(("q4_0", 1, 0.5), "vec", (10.0, 10.5), weight=2.0),
    Cell(("q4_0", 1, 0.5), "blas", (30.25,), flags=("throttled",), weight=2.0),
    Cell(("q8_0", 8, 1.0), "vec", status=Status.WRONG, detail="error 0.3"),
    Cell(("q8_0", 8, 1.0), "blas", (31.0,)),
]
# Format 2 also keeps the clock.
CLOCKED_CELLS = [replace(CELLS[0], clocks_mhz=(1502, 1410)), *CELLS[1:]]


def write_store(path, run=RUN, cells=CELLS):
    with Store(path, create=True) as store:
        store.add(store.open_run(run), cells)
    return path


def cells_of(results):
    """Return the last time or the failure of each cell, by its axis values and variant."""
    rows = results.samples[[*results.run.axes, "variant", "time", "status"]].itertuples(index=False)
    return {tuple(cell): round(time, 6) if status == "ok" else status for *cell, time, status in rows}
