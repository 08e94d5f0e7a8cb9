"""Small tables that people published, against the rules that they drew from them."""

import csv
from pathlib import Path

from autotune.learn import FitOptions, fit
from autotune.results.loading import load_results
from autotune.table import Lookup

REPORTS = Path(__file__).parents[2] / "results" / "amd-reports"


def fitted(name, **options):
    """The table, and its choice for each measured problem."""
    table = fit(load_results(REPORTS / name)[0], FitOptions(**options)).table
    with (REPORTS / name).open() as file:
        rows = {
            tuple(int(row[axis.name]) if axis.kind == "int" else row[axis.name] for axis in table.axes)
            for row in csv.DictReader(file)
        }
    lookup = Lookup(table)
    return table, {row: lookup(*row) for row in rows}


def test_mfma_is_chosen_where_upstream_chose_it():
    limits = {"q4_0": 1024, "q5_0": 1024, "q4_K": 256, "q6_K": 128, "q8_0": 128}
    _, chosen = fitted("gfx908-mfma.csv", incumbent='"previous"', min_gain=0.10)
    assert len(chosen) == 30
    assert chosen == {(kind, n): "mfma" if n <= limits[kind] else "previous" for kind, n in chosen}


def test_wave64_is_chosen_for_the_iq2_and_iq3_types():
    _, chosen = fitted("gfx1151-wave-types.csv", incumbent='"wave32"', min_gain=0.02)
    moved = {kind for (kind,), variant in chosen.items() if variant == "wave64"}
    assert moved == {"iq2_xs", "iq2_xxs", "iq2_s", "iq3_xxs", "iq3_s"}


def test_wave64_is_chosen_for_one_shape():
    _, chosen = fitted("gfx1151-wave-shapes.csv", incumbent='"wave32"', min_gain=0.02)
    assert [row for row, variant in chosen.items() if variant == "wave64"] == [("q4_K", 4096, 4, 14336)]


def test_the_crossover_differs_by_type():
    _, chosen = fitted("gfx908-mmvq-mmq.csv")
    assert len(chosen) == 20
    assert chosen == {
        (kind, n): "mmvq" if n <= (5 if kind == "IQ1_S" else 7) else "mmq" for kind, n in chosen
    }


def test_an_alternating_winner_takes_three_leaves():
    table, chosen = fitted("gfx1100-alignment.csv")
    assert {n for (n,), variant in chosen.items() if variant == "mmq"} == {256, 384, 512}
    assert len(table.leaves()) <= 3
