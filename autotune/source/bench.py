"""Timing kept builds against each other with the space's own runner."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from autotune.expr import Expr, parse
from autotune.results.model import Results
from autotune.runners import Setup, open_runner, with_builds
from autotune.source.schema import SourceSection
from autotune.space.model import Space, Template, VariantSpec, WorkloadSpec
from autotune.space.workload import Workload
from autotune.sweep.sweeping import SweepOptions, run_sweep

BEFORE, AFTER = "before", "after"
ONE_KIND = "A patch is made for one kind of card; name the cards with --device."
_ALWAYS = parse("True")


@dataclass(frozen=True)
class BuildBench:
    """`folder` holds the stores of comparisons, which are named after the builds and so resume."""

    space: Space
    section: SourceSection
    options: SweepOptions
    folder: Path

    def describe(self, build: Path) -> Setup:
        """Return the card on which a build runs."""
        first = (self.options.device or "all").split(",")[0].strip()
        space = with_builds(self._space_of({BEFORE: _ALWAYS}), {BEFORE: build})
        with closing(open_runner(space, None if first.lower() == "all" else first)) as runner:
            return runner.setup

    def sweep(self, builds: Mapping[str, tuple[Path, Expr]], workload: Workload, store: Path) -> Results:
        """Time each build where its condition holds, within the budget. The first build is the incumbent."""
        space = self._space_of({name: requires for name, (_, requires) in builds.items()})
        folders = {name: folder for name, (folder, _) in builds.items()}
        options = replace(self.options, builds=folders, model=None, values={}, operators=(), trials=0)
        return run_sweep(with_problems(space, workload), store, options, time.monotonic(), one_kind=ONE_KIND)[
            0
        ]

    def compare(self, before: Path, after: Path, workload: Workload, purpose: str) -> Results:
        """Time two builds on every problem, in new processes. Each `purpose` gets samples of its own."""
        store = self.folder / f"{before.name}-{after.name}-{purpose}.sqlite"
        whole = replace(self, options=replace(self.options, budget=None))
        results = whole.sweep({BEFORE: (before, _ALWAYS), AFTER: (after, _ALWAYS)}, workload, store)
        wanted = pd.MultiIndex.from_frame(results.samples[list(self.space.axis_names)]).isin(list(workload))
        return Results(results.run, results.samples[wanted].reset_index(drop=True))

    def _space_of(self, requires: Mapping[str, Expr]) -> Space:
        params = self.section.params
        return replace(
            self.space,
            # Only the listed problems are wanted, and none between them.
            axes=tuple(replace(axis, between=False) for axis in self.space.axes),
            templates=tuple(Template(name, params, each) for name, each in requires.items()),
            variants=tuple(VariantSpec(name, params, each) for name, each in requires.items()),
            source={},
            incumbent=parse(repr(next(iter(requires)))),
            runner={key: each for key, each in self.space.runner.items() if key != "builds"},
        )


def with_problems(space: Space, workload: Workload) -> Space:
    """Return the space with exactly these problems and weights."""
    cases = defaultdict(list)
    for problem, weight in workload.items():
        cases[weight].append(dict(zip(space.axis_names, problem, strict=True)))
    entries = (WorkloadSpec(_ALWAYS, parse(repr(weight)), tuple(each), {}) for weight, each in cases.items())
    return replace(space, workload=tuple(entries))
