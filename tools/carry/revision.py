"""What one revision of a space and its family runs. Each revision is loaded in a process of its own."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from multiprocessing.managers import BaseManager
from pathlib import Path
from typing import Any

import numpy as np

from autotune.checking.staleness import current_variants
from autotune.devices import open_compiler
from autotune.devices.protocol import Source, Target
from autotune.family import Launch, Pooled
from autotune.family.hashing import SourceHasher
from autotune.family.sources import Sources
from autotune.results.model import Row
from autotune.runners.kernel.options import family_of
from autotune.space.conditions import Conditions
from autotune.space.examples import example_problems
from autotune.space.loading import load_space
from autotune.space.toolchain import probe
from autotune.space.workload import declared_workload
from autotune.table import Table
from autotune.table.source_hash import SourceHash


@dataclass(frozen=True)
class Unit:
    """A translation unit and the function in it that is launched."""

    source: Source
    entry: str


@dataclass(frozen=True)
class Behaviour:
    """What a variant does on one problem: its units, and a digest of everything else."""

    digest: bytes
    units: tuple[Unit, ...] = field(compare=False)


class Revision:
    def __init__(self, space: Path, shared_headers: Path, target: Target, tables: Sequence[Table]) -> None:
        self._space, self._target = load_space(space), target
        self._family, self._sources = family_of(self._space), Sources(shared_headers)
        tools = probe(self._space, open_compiler(target).versions)
        self._variants = {each.name: each for each in self._space.variants}
        for table in tables:
            tools |= table.toolchain
            self._variants |= current_variants(table, self._space)
        self._conditions = Conditions(self._space, target.facts, tools)
        self._declared = list(declared_workload(self._space, target.facts))
        self._measured = [
            tuple(each["problem"]) for table in tables for each in table.provenance.get("sentinels", ())
        ]
        self._units: dict[tuple[Source, str], Unit] = {}

    def hashes(self) -> dict[str, SourceHash]:
        hasher = SourceHasher(self._space, self._family, self._target, self._sources)
        return {
            name: hasher(variant, self._examples(name))
            for name, variant in self._variants.items()
            if self._conditions.suits_arch(variant)
        }

    def problems(self, name: str) -> list[Row]:
        """Return the workload, the tables' boundary problems, and sizes just off the listed ones."""
        ragged = [
            (*row[:slot], int(row[slot]) + axis.step, *row[slot + 1 :])
            for row in self._examples(name)
            for slot, axis in enumerate(self._space.axes)
            if axis.kind == "int" and axis.between
        ]
        return self._admitted(name, list(dict.fromkeys((*self._declared, *self._measured, *ragged))))

    def behaviours(self, name: str, problems: Sequence[Row]) -> dict[Row, Behaviour]:
        return {row: self._behaviour(name, row) for row in self._admitted(name, problems)}

    def smallest(self) -> Row:
        def size_bytes(row: Row) -> int:
            return sum(each.size_bytes for each in self._family.arrays(self._space.problem(row)).values())

        return min(self._declared, key=size_bytes)

    def operands(self, row: Row) -> dict[str, bytes]:
        """Return a digest of each input and of each output of the reference."""
        problem = self._space.problem(row)
        inputs = self._family.inputs(problem)
        expected = {f"expected {k}": v for k, v in self._family.reference(problem, inputs).items()}
        return {name: _digest_of_array(each) for name, each in {**inputs, **expected}.items()}

    def _examples(self, name: str) -> list[Row]:
        return example_problems(self._space, self._conditions, self._variants[name], self._declared, [])

    def _admitted(self, name: str, problems: Sequence[Row]) -> list[Row]:
        return [row for row in problems if self._conditions.admits(self._variants[name], row)]

    def _behaviour(self, name: str, row: Row) -> Behaviour:
        problem = self._space.problem(row)
        plan = self._family.plan(problem, self._variants[name].params, self._target)
        steps = [
            (list(each.arguments), each.grid, each.block, each.shared_bytes, each.overlap)
            if isinstance(each, Launch)
            else each
            for each in plan.steps
        ]
        rest = (steps, dict(plan.scratch), self._family.arrays(problem), self._family.tolerance(problem))
        keys = [(self._sources(each), each.entry) for each in plan.kernels]
        for source, entry in keys:
            if (source, entry) not in self._units:
                self._units[source, entry] = Unit(source.written(), entry)
        return Behaviour(
            hashlib.sha256(repr(rest).encode()).digest(), tuple(map(self._units.__getitem__, keys))
        )


class RevisionProcess(BaseManager):
    """Hosts one `Revision`, so that two versions of a module never meet."""


RevisionProcess.register("Revision", Revision)


def _digest_of_array(given: Any) -> bytes:
    parts = (given.pool, given.rows, given.columns) if isinstance(given, Pooled) else (given,)
    return hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in parts if each is not None)).digest()
