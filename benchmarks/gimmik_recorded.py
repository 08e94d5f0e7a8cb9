"""Recorded timings of GiMMiK's PTX kernels, as results of the gimmik space."""

from dataclasses import replace

import pandas as pd

from autotune.expr import fold
from autotune.results.frames import imported
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.table import Variant


def recorded_results(path, space):
    """The CSV is of float64 with aligned operands, and its operators use every row of B."""
    frame = pd.read_csv(path)
    [arch] = frame["arch"].unique()
    frame = frame.assign(
        generator="ptx",
        dtype="float64",
        aligned=1,
        k_used=frame["k"],
        time=frame["time_us"],
        variant=frame["variant"].where(frame["variant"] == "blas", "ptx/" + frame["variant"]),
    )
    results, facts = imported(frame, space.axis_names, space=space.name, arch=arch), arch_facts(arch)
    conditions = Conditions(space, facts, {})
    suited = [each for each in space.variants if conditions.suits_arch(each)]
    for row, cells in frame.groupby(space.axis_names):
        if {each.name for each in suited if conditions.admits(each, row)} != set(cells["variant"]):
            raise SystemExit(f"{path}: the space has other variants than were recorded for {row}.")
    run = replace(
        results.run,
        variants=tuple(Variant(each.name, each.requires) for each in suited),
        features=space.features,
        incumbent=fold(space.incumbent, facts),
        group_by=space.group_by,
        facts=facts,
        derived_features=space.derived_features,
        top_two=space.top_two,
        traffic=space.traffic,
    )
    return replace(results, run=run)
