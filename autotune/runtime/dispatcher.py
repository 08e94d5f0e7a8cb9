"""A table, its space and a device as one callable."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from os import PathLike
from typing import Any, Self

from autotune.devices import default_device, open_device, parse_device, plugin_for_arch
from autotune.devices.protocol import CompileError, DeviceError
from autotune.errors import AutotuneError, suggest
from autotune.expr import parse
from autotune.family import Array, Plan
from autotune.family.binding import Binder
from autotune.results.model import Row
from autotune.runners.kernel.options import family_of
from autotune.runtime.arrays import Arrays
from autotune.runtime.tables import find, for_device
from autotune.space.conditions import Conditions
from autotune.space.model import VariantSpec
from autotune.space.toolchain import probe
from autotune.space.workload import declared_workload, value_of
from autotune.table import Lookup, Table
from autotune.table.values import problem_text


class Dispatcher:
    """Runs the variant that a table chooses, compiling it the first time. Use one for each thread.

    `table` is a table, its file, a folder of tables, or a built-in space's name for the tables that ship.
    `space` is needed unless it is built in. `device` defaults to the first of the tables' kind.
    Without `stream` a call waits for its result. With a stream's handle it only enqueues on device arrays,
    so it can be captured in a graph after one call with the same sizes.
    """

    def __init__(
        self,
        table: Table | str | PathLike[str],
        space: str | PathLike[str] | None = None,
        *,
        device: str | None = None,
        stream: int | None = None,
    ) -> None:
        tables, self._space = find(table, space)
        if any(entry.operators for entry in self._space.workload):
            raise AutotuneError(
                f"The kernels of {self._space.name} are each made for one matrix, so a call cannot pass one. "
                "Use `autotune export` to give the table to the program that generates them."
            )
        self._family = family_of(self._space)
        kinds = {plugin.name if (plugin := plugin_for_arch(each.arch)) else "cpu" for each in tables}
        if device is None and len(kinds) == 1 and table != self._space.name:
            device = kinds.pop()
        device = device or default_device(insist_on_gpu=False)
        self._device, self._waits = open_device(device, stream), stream is None
        info = self._device.info
        self.table = for_device(tables, self._space, info.target, info.name)

        toolchain = probe(self._space, info.versions)
        self._conditions = Conditions(self._space, info.target.facts, toolchain)
        self._variants = {variant.name: variant for variant in self._space.variants}
        options: Any = self.table.provenance.get("options", {})
        left_out = {name for name, text in options.get("requires", {}).items() if text == "False"}
        for each in self.table.variants:
            # The table's parameters are those that were measured, and a search's winners are only there.
            declared = self._variants.get(each.name)
            if declared or each.params:
                params = {**(declared.params if declared else {}), **each.params}
                # One that the fit was told to leave out can still be asked for by name.
                requires = declared.requires if declared and each.name in left_out else each.requires
                self._variants[each.name] = VariantSpec(each.name, params, requires or parse("True"))
        versions = {name: str(tool.version) if tool.version else None for name, tool in toolchain.items()}
        self._lookup = Lookup(self.table, available=self._variants.keys(), toolchain=versions)

        example = next(iter(declared_workload(self._space, info.target.facts)))
        roles = self._family.arrays(self._space.problem(example))
        self._inputs = [name for name, array in roles.items() if not array.is_written]
        self._outputs = [name for name, array in roles.items() if array.is_written]
        self._binder, self._arrays = Binder(self._device), Arrays(self._device, parse_device(device)[1])
        self._planned = lru_cache(maxsize=1024)(self._plan)
        self._closed = False

    def choose(self, **problem: Any) -> str:
        """The name of the variant that a call would run."""
        return self._choose(self._row(problem))

    def __call__(self, *inputs: Any, out: Any = None, variant: str | None = None, **axes: Any) -> Any:
        """The output, or a tuple of several. `axes` are those that the inputs' shapes do not reveal.

        Inputs are NumPy arrays or DLPack arrays on the device. `variant` overrides the table.
        """
        if self._closed:
            raise AutotuneError("The dispatcher is closed.")
        given_outputs = [] if out is None else list(out) if isinstance(out, tuple) else [out]
        if len(inputs) != len(self._inputs) or len(given_outputs) not in (0, len(self._outputs)):
            raise AutotuneError(
                f"{self._space.name} takes {', '.join(self._inputs)} and gives {', '.join(self._outputs)}."
            )
        if not all(hasattr(each, "__dlpack__") for each in (*inputs, *given_outputs)):
            raise AutotuneError("Pass NumPy arrays, or arrays that support DLPack.")
        shapes = {name: tuple(each.shape) for name, each in zip(self._inputs, inputs, strict=True)}
        arrays, plan = self._planned(self._row({**self._family.problem_of(shapes), **axes}), variant)
        if not given_outputs and (updated := [name for name in self._outputs if arrays[name].is_read]):
            raise AutotuneError(f"{', '.join(updated)} is updated in place here, so pass it as out=.")
        outputs = given_outputs or [self._arrays.empty(arrays[name], list(inputs)) for name in self._outputs]

        given = dict(zip([*self._inputs, *self._outputs], [*inputs, *outputs], strict=True))
        with self._on_device():
            addresses = {name: self._arrays.address(name, each, arrays[name]) for name, each in given.items()}
            scratch = {
                name: self._arrays.block(f"scratch {name}", size) for name, size in plan.scratch.items()
            }
            self._binder.bind(plan, scratch | addresses)()
            for name in self._outputs:
                self._arrays.deliver(given[name], addresses[name])
            if self._waits:
                self._device.synchronize()
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def close(self) -> None:
        """Release the device memory and the kernels."""
        if not self._closed:
            self._closed = True
            with self._on_device():
                self._device.synchronize()
                self._arrays.close()
                self._device.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _row(self, problem: Mapping[str, Any]) -> Row:
        names = self._space.axis_names
        for name in problem.keys() - names:
            raise AutotuneError(f"{self._space.name} has no axis {name!r}. {suggest(name, names)}")
        if missing := [name for name in names if name not in problem]:
            raise AutotuneError(f"Pass {', '.join(f'{name}=...' for name in missing)} as well.")
        return tuple(value_of(axis, problem[axis.name], self._space.name) for axis in self._space.axes)

    def _choose(self, row: Row) -> str:
        problem = self._space.problem(row)
        if (name := self._lookup(*(problem[axis.name] for axis in self.table.axes))) is None:
            raise AutotuneError(f"No variant in the table can run {problem_text(problem)}.")
        return name

    def _plan(self, row: Row, forced: str | None) -> tuple[dict[str, Array], Plan]:
        problem = self._space.problem(row)
        arrays, name = self._family.arrays(problem), forced or self._choose(row)
        if name not in self._variants:
            raise AutotuneError(f"There is no variant {name!r}. {suggest(name, self._variants)}")
        variant = self._variants[name]
        if not self._conditions.admits(variant, row):
            raise AutotuneError(
                f"{name} cannot run {problem_text(problem)} here: it requires {variant.requires}."
            )
        return arrays, self._family.plan(problem, variant.params, self._device.info.target)

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        try:
            with self._device.current():
                yield
        except (CompileError, DeviceError) as error:
            raise AutotuneError(f"{self._space.name} failed on {self._device.info.name}: {error}") from error
