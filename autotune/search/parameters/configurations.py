"""The configurations of a template that `requires` allows, and the regions in which it does."""

import itertools
import math
import random
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from autotune.expr import fold
from autotune.measure.definition import SpaceDefinition
from autotune.results.model import Row
from autotune.search.parameters.winners import choices, variant_of
from autotune.search.regions import Region, regions_of
from autotune.space.conditions import Conditions
from autotune.space.model import AxisSpec, Param, Space, Template, VariantSpec, scalars
from autotune.space.workload import Workload

# For each parameter, the position of its value in `Configurations.values`.
Point: TypeAlias = tuple[int, ...]

# A larger space is searched within a random sample of this size.
MAX_POINTS = 50_000
_SAMPLE = 32


class Configurations:
    def __init__(
        self, space: Space, template: Template, definition: SpaceDefinition, workload: Workload
    ) -> None:
        self._space, self.template, self.values = space, template, choices(template)
        self._variants: dict[Point, VariantSpec] = {}
        # With the parameters as further axes, the condition is compiled once and not for each point.
        wider = replace(space, axes=(*space.axes, *(AxisSpec(name, "int") for name in self.values)))
        self._conditions = Conditions(wider, definition.facts, definition.toolchain)
        fixed = {name: value for name, value in scalars(template.params).items() if name not in self.values}
        self._open = VariantSpec(template.name, fixed, fold(template.requires, fixed))
        self.declared = [
            self.point({**template.params, **dict(zip(template.grid, values, strict=True))})
            for values in itertools.product(*template.grid.values())
        ]
        self.regions: list[Region] = []
        # For each region, the points that may run on all its probes.
        self.allowed: list[list[Point]] = []
        if self._conditions.suits_arch(self._open):
            self._find_regions(workload)

    def point(self, params: Mapping[str, Param]) -> Point:
        return tuple(values.index(params[name]) for name, values in self.values.items())

    def chosen(self, point: Point) -> dict[str, Param]:
        return {name: values[at] for (name, values), at in zip(self.values.items(), point, strict=True)}

    def variant(self, point: Point) -> VariantSpec:
        if point not in self._variants:
            self._variants[point] = variant_of(self._space, self.template, self.chosen(point))
        return self._variants[point]

    def _admits(self, values: tuple[Param, ...], problem: Row) -> bool:
        return self._conditions.admits(self._open, (*problem, *values))

    def _find_regions(self, workload: Workload) -> None:
        rng, counts = random.Random(0), [len(values) for values in self.values.values()]
        if math.prod(counts) <= MAX_POINTS:
            drawn = list(itertools.product(*map(range, counts)))
        else:
            drawn = [tuple(map(rng.randrange, counts)) for _ in range(MAX_POINTS)]
        points = {point: tuple(self.chosen(point).values()) for point in (*self.declared, *drawn)}

        # Points by problems is too many to try, so each side is tried against a sample of the other.
        starts = [points[point] for point in self.declared[:_SAMPLE]]
        some = rng.sample(list(workload), min(len(workload), _SAMPLE))
        some += itertools.islice((row for row in workload if self._admits(starts[0], row)), 1)
        viable = {
            point: each for point, each in points.items() if any(self._admits(each, row) for row in some)
        }
        starts += rng.sample(list(viable.values()), min(len(viable), _SAMPLE))
        reached = {row: each for row, each in workload.items() if any(self._admits(s, row) for s in starts)}
        for region in regions_of(self._space.axis_names, reached) if reached else ():
            if allowed := [
                p for p, each in viable.items() if all(self._admits(each, row) for row in region.probes)
            ]:
                self.regions.append(region)
                self.allowed.append(allowed)
