"""From the shapes and types of a call's arrays to the variant that a table chooses, and to its plan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from autotune.devices.protocol import DeviceInfo
from autotune.errors import AutotuneError, suggest
from autotune.expr import parse
from autotune.family import Array, Plan, Problem
from autotune.family.loading import Family
from autotune.results.model import Row
from autotune.space.conditions import Conditions
from autotune.space.model import Space, VariantSpec
from autotune.space.toolchain import probe
from autotune.space.workload import declared_workload, value_of
from autotune.table import Lookup, Table
from autotune.table.values import problem_text

# The shape of an array, and the name of its element type.
ArrayType: TypeAlias = tuple[tuple[int, ...], str]


@dataclass(frozen=True)
class Call:
    """The problem that a call poses, and its arrays in the caller's shapes: the inputs, then the outputs."""

    problem: Problem
    arrays: Mapping[str, Array]

    @property
    def is_empty(self) -> bool:
        """Return whether a batch dimension is 0, so that there is nothing to compute."""
        return all(0 in each.shape for each in self.arrays.values() if each.is_written)


class Planner:
    """Checks and plans the calls of one table on one kind of device. It never touches the device."""

    def __init__(self, table: Table, space: Space, family: Family, info: DeviceInfo) -> None:
        self.space, self._table, self._family, self._target = space, table, family, info.target
        toolchain = probe(space, info.versions)
        self._conditions = Conditions(space, info.target.facts, toolchain)
        self._variants = _runnable_variants(table, space)
        versions = {name: str(tool.version) if tool.version else None for name, tool in toolchain.items()}
        self._lookup = Lookup(table, available=self._variants.keys(), toolchain=versions)

        example = family.arrays(space.problem(next(iter(declared_workload(space, info.target.facts)))))
        self.inputs = [name for name, array in example.items() if not array.is_written]
        self.outputs = [name for name, array in example.items() if array.is_written]
        if not set(family.batched) <= set(example):
            raise AutotuneError(f"{family.path}: BATCHED must be a tuple of some of {', '.join(example)}.")
        self._batched_ranks = {
            name: len(each.shape) for name, each in example.items() if name in family.batched
        }

    def names(self, inputs: int, outputs: int) -> list[str]:
        """Return the names of the arrays in a call that passes this many inputs and outputs."""
        if inputs != len(self.inputs) or outputs not in (0, len(self.outputs)):
            raise AutotuneError(
                f"{self.space.name} takes {', '.join(self.inputs)} and gives {', '.join(self.outputs)}."
            )
        return self.inputs + self.outputs[:outputs]

    def describe(
        self, types: Sequence[ArrayType], axes: Mapping[str, Any], symbol: type | tuple[()] = ()
    ) -> Call:
        """Check a call's inputs, and its outputs if they follow. A size may be an instance of `symbol`."""
        given = dict(zip(self.inputs + self.outputs, types, strict=False))
        shapes = {name: given[name][0] for name in self.inputs}
        batches = self._batch_dimensions(shapes)
        for name, leading in batches.items():
            shapes[name] = (_merged(leading), *shapes[name][len(leading) :])
        typed = self._family.types_of({name: dtype for name, (_, dtype) in given.items()})
        values = {name: value for name, value in typed.items() if name in self.space.axis_names}
        row = self.row({**self._family.problem_of(shapes), **values, **axes}, symbol)
        problem = {**typed, **self.space.problem(row)}

        declared, arrays = self._family.arrays(problem), {}
        for name in self.inputs + self.outputs:
            array = declared[name]
            # An output has the batch dimensions of the first input that has any.
            batch = batches.get(name, next(iter(batches.values()), None))
            if name in self._batched_ranks and batch is not None and _merged(batch) == array.shape[0]:
                array = replace(array, shape=(*batch, *array.shape[1:]))
            if name not in given and array.is_read:
                raise AutotuneError(f"{name} is updated in place here, so pass it as out=.")
            if name in given and given[name] != (tuple(array.shape), array.dtype):
                shape, dtype = given[name]
                raise AutotuneError(
                    f"{name} must be {array.dtype}{list(array.shape)}, not {dtype}{list(shape)}."
                )
            arrays[name] = array
        call = Call(problem, arrays)
        for name in batches if not call.is_empty else ():
            if 0 in arrays[name].shape:
                raise AutotuneError(f"{name} is empty, and the output is not.")
        return call

    def row(self, values: Mapping[str, Any], symbol: type | tuple[()] = ()) -> Row:
        """Check that there is a valid value for each axis, and return the values in the space's order."""
        space, names = self.space, self.space.axis_names
        for name in values.keys() - names:
            raise AutotuneError(f"{space.name} has no axis {name!r}. {suggest(name, names)}")
        if missing := [name for name in names if name not in values]:
            raise AutotuneError(f"Pass {', '.join(f'{name}=...' for name in missing)} as well.")
        return tuple(
            values[name] if isinstance(values[name], symbol) else value_of(axis, values[name], space.name)
            for name, axis in zip(names, space.axes, strict=True)
        )

    def choose(self, problem: Problem) -> str:
        if (name := self._lookup(*(problem[axis.name] for axis in self._table.axes))) is None:
            raise AutotuneError(f"No variant in the table can run {problem_text(problem)}.")
        return name

    def plan(self, call: Call, forced: str | None) -> Plan:
        """Return the plan of the variant named `forced`, or else of the table's choice."""
        name = forced or self.choose(call.problem)
        if name not in self._variants:
            raise AutotuneError(f"There is no variant {name!r}. {suggest(name, self._variants)}")
        if call.is_empty:
            return Plan([])
        variant = self._variants[name]
        if not self._conditions.admits(variant, tuple(call.problem[axis] for axis in self.space.axis_names)):
            raise AutotuneError(
                f"{name} cannot run {problem_text(call.problem)} here: it requires {variant.requires}."
            )
        return self._family.plan(call.problem, variant.params, self._target)

    def _batch_dimensions(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
        """Return the leading dimensions that stand for the first dimension of each batched input."""
        batches = {
            name: shapes[name][:count]
            for name, rank in self._batched_ranks.items()
            if name in shapes and (count := len(shapes[name]) - rank + 1) >= 0
        }
        # The last of them may differ, as attention's heads do between queries and keys.
        outer = [batch[:-1] for batch in batches.values()]
        if any(each != outer[0] for each in outer):
            found = ", ".join(f"{name} is {list(shapes[name])}" for name in batches)
            raise AutotuneError(f"The batch dimensions must be the same, but {found}.")
        return batches


def _merged(batch: tuple[int, ...]) -> int:
    """Return the size of the merged dimension. A family has no empty problems, so 0 counts as 1."""
    return math.prod(size or 1 for size in batch)


def _runnable_variants(table: Table, space: Space) -> dict[str, VariantSpec]:
    """Return the space's variants and a search's winners, with the parameters that were measured."""
    variants = {each.name: replace(each, requires=each.runs_when or each.requires) for each in space.variants}
    options: Any = table.provenance.get("options", {})
    left_out = {name for name, text in options.get("requires", {}).items() if text == "False"}
    where_tuned = {each.name: each.requires for each in space.variants}
    for each in table.variants:
        declared = variants.get(each.name)
        if declared or each.params:
            params = {**(declared.params if declared else {}), **each.params}
            # A variant runs by name where it is not tuned, and if the fit was told to leave it out.
            unrestricted = each.name in left_out or each.requires == where_tuned.get(each.name)
            requires = declared.requires if declared and unrestricted else each.requires
            variants[each.name] = VariantSpec(each.name, params, requires or parse("True"))
    return variants
