import itertools

import numpy as np
import pytest

from autotune.expr import parse
from autotune.results.frames import to_results
from autotune.results.model import Cell, Run, Status
from autotune.table import Variant

KINDS = {int: "int", float: "float", str: "category"}


@pytest.fixture(scope="session")
def sweep():
    """Results over a grid. Each variant is a function of the axes that gives a time, a Status or None."""

    def make(grid, variants, *, repeats=1, noise=0.0, requires=None, weight=None, seed=7, **run):
        rng, cells = np.random.default_rng(seed), []
        for problem in itertools.product(*grid.values()):
            values = dict(zip(grid, problem, strict=True))
            for name, function in variants.items():
                time, share = function(**values), weight(**values) if weight else 1.0
                if isinstance(time, Status):
                    cells.append(Cell(problem, name, status=time, weight=share))
                elif time is not None:
                    cells.append(
                        Cell(problem, name, tuple(time * np.exp(rng.normal(0, noise, repeats))), weight=share)
                    )
        listed = tuple(
            Variant(name, None if requires is None else parse(requires.get(name, "True")))
            for name in variants
        )
        axes = {name: KINDS[type(values[0])] for name, values in grid.items()}
        return to_results(Run("toy", "sm_90", axes, listed, **run), cells)

    return make
