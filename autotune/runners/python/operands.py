"""One problem's arguments in guarded memory, with two sets of values and the reference's results for each."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autotune.errors import AutotuneError, suggest
from autotune.runners.bench.verification import POISON, Observation, damage_to
from autotune.runners.python.allocations import guarded_allocations
from autotune.runners.python.arrays import (
    Array,
    Guarded,
    are_guards_intact,
    bytes_of,
    cast_like,
    is_array,
    is_on_gpu,
    layout_of,
    leaves,
    library_of,
    map_leaves,
    same_bytes,
    type_name,
    widened,
)
from autotune.runners.python.comparison import Expected, default_tolerance
from autotune.runners.python.program import Arguments, Program
from autotune.table.values import problem_text

_INTACT = {"before": False, "after": False}


@dataclass
class Values:
    """The contents of a problem's arrays by name, and what the reference makes of them."""

    arrays: dict[str, Array]
    returned: list[Expected] = field(default_factory=list)
    written: dict[str, Expected] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.data = {name: bytes_of(array) for name, array in self.arrays.items()}


class Copy:
    """A call's arguments, with each array in guarded memory. No variant ever sees the originals."""

    def __init__(self, arguments: Arguments, values: Values, shared: Mapping[str, Guarded] = {}) -> None:
        self.blocks = {name: shared.get(name) or Guarded(array) for name, array in values.arrays.items()}
        self._held: dict[str, Array] = {name: values.arrays[name] for name in shared}
        by_id = {id(array): self.blocks[name].array for name, array in values.arrays.items()}
        named = map_leaves(lambda _, leaf: by_id.get(id(leaf), leaf), arguments.named)
        self.arguments = Arguments(named, arguments.positional)
        self.put(values)

    def put(self, values: Values, stale: Collection[str] = (), kept: Collection[str] = ()) -> None:
        """Give the arrays these values, except those in `kept`. Those in `stale` may have been written."""
        for name, block in self.blocks.items():
            if name not in kept and (name in stale or self._held.get(name) is not values.arrays[name]):
                block.data[:] = values.data[name]
                self._held[name] = values.arrays[name]


def arrays_in(arguments: Arguments, device: str) -> dict[str, Array]:
    """Return the distinct arrays that are on the device and not empty, each under a name of its own."""
    found: dict[str, Array] = {}
    for name, leaf in leaves(arguments.named):
        placed = is_array(leaf) and 0 not in leaf.shape and is_on_gpu(leaf) == (device != "cpu")
        if placed and not any(leaf is each for each in found.values()):
            found[f"{name} ({len(found) + 1})" if name in found else name] = leaf
    return found


def results_in(returned: Any) -> list[Array]:
    """Return the arrays and the numbers in what a function returned."""
    found = [np.asarray(e) if isinstance(e, int | float | np.generic) else e for _, e in leaves(returned)]
    return [each for each in found if is_array(each)]


class Operands:
    """The reference shows which arguments are outputs: those that it changes.

    An argument that comes from `empty` is blank. It is poisoned before a check, and a variant may write it.
    """

    def __init__(
        self, program: Program, problem: Mapping[str, Any], device: str, scratch: Collection[str]
    ) -> None:
        self._program, self._problem, self._device = program, problem, device
        self._arguments, self.usual, self.blank = self._draw(0)
        at = f"{program.place}: at {problem_text(problem)},"
        if device == "cpu" and any(is_array(e) and is_on_gpu(e) for _, e in leaves(self._arguments.named)):
            raise AutotuneError(f"{at} the arguments are on a GPU. Pass --device cuda:0 or hip:0.")
        on_others = any(str(each.device) != device for each in self.usual.arrays.values())
        if device != "cpu" and (on_others or not self.usual.arrays):
            raise AutotuneError(
                f"{at} the arguments are not on {device}. Make them on `device`, or pass --device cpu."
            )
        for name in set(scratch) - {name for name, _ in leaves(self._arguments.named)}:
            raise AutotuneError(f"{at} no argument is called {name!r}. {suggest(name, self.usual.arrays)}")
        self.other, self.copies = self._other_values(), [Copy(self._arguments, self.usual)]
        self._scratch = set(scratch) & self.usual.arrays.keys()
        self.writable = self.blank | self._scratch
        for values in (self.other, self.usual):
            self._run_reference(values)
        outputs = [*self.usual.returned, *self.usual.written.values()]
        if all(each.is_empty for each in outputs):
            raise AutotuneError(
                f"{at} {program.reference_name} neither returned nor wrote any values other than NaN, so "
                "there is nothing to check variants against."
            )
        self.tolerance = default_tolerance(self.usual.arrays.values(), (each.type for each in outputs))
        self.size_bytes = sum(map(len, self.usual.data.values()))

    def add_copies(self, count: int, *, cold: bool) -> None:
        """Have `count` copies. Unless they are `cold`, they share the arrays that are only read."""
        shared = {} if cold else {k: v for k, v in self.copies[0].blocks.items() if k not in self.writable}
        self.copies[0].put(self.usual)
        self.copies += [Copy(self._arguments, self.usual, shared) for _ in range(count - len(self.copies))]

    def reset(self, copy: Copy, values: Values, fill: int | None) -> None:
        """Prepare a copy for a launch. Blank arrays get the byte `fill`, or else keep what they hold."""
        copy.put(values, stale=self.writable, kept=self.blank)
        for name in self.blank if fill is not None else ():
            copy.blocks[name].data[:] = fill

    def put_scaled(self, copy: Copy, values: Values, scale: float) -> None:
        """Write all of a copy's inputs afresh, with the floats that differ between the two sets scaled."""
        scaled = {
            name: _rescaled(array, 1 / scale)
            for name, array in values.arrays.items()
            if "float" in type_name(array) and name not in self.blank
            if not same_bytes(self.usual.data[name], self.other.data[name])
        }
        copy.put(Values(values.arrays | scaled), stale=copy.blocks, kept=self.blank)

    def repair(self) -> None:
        for copy in self.copies:
            copy.put(self.usual, stale=copy.blocks)
            for block in copy.blocks.values():
                block.restore_guards()

    def observe(self, copy: Copy, values: Values, results: list[Array], *, strict: bool) -> Observation:
        """Compare a launch's results and its copy with the reference's. `strict` is as for `Expected`."""
        damage: list[str] = []
        intact = are_guards_intact(copy.blocks.values())
        for name, block in copy.blocks.items():
            changed = name not in self.writable and not same_bytes(block.data, values.data[name])
            damage += damage_to(name, changed=changed, **(_INTACT if intact else block.broken_guards()))
        pairs = {name: (copy.blocks[name].array, expected) for name, expected in values.written.items()}
        count = len(values.returned)
        named = {"the result" if count == 1 else f"result {at + 1}": each for at, each in enumerate(results)}
        if not results:
            # The reference may return what the variants write into blank arguments.
            spare = self.blank - self._scratch - values.written.keys()
            named = {name: block.array for name, block in copy.blocks.items() if name in spare}
        if count and len(named) != count:
            damage.append(f"it returned {len(results)} arrays, and the reference {count}")
        elif count:
            pairs |= {name: (named[name], each) for name, each in zip(named, values.returned, strict=True)}
        errors = {}
        for name, (output, expected) in pairs.items():
            if tuple(output.shape) != expected.shape:
                damage.append(f"{name} has the shape {tuple(output.shape)}, not {expected.shape}")
            elif 0 not in expected.shape:
                errors[name] = expected.errors(output, strict=strict)
        return Observation(errors, tuple(damage))

    def _draw(self, seed: int) -> tuple[Arguments, Values, set[str]]:
        with guarded_allocations(POISON) as allocated:
            arguments = self._program.arguments(self._problem, self._device, seed)
        arguments = with_forward_strides(arguments)
        values = Values(arrays_in(arguments, self._device))
        blank = {
            name
            for name, data in values.data.items()
            if any(each.contains(data) for each in allocated) and int(data[:64].min()) == POISON
            if int(data.min()) == POISON
        }
        return arguments, values, blank

    def _other_values(self) -> Values:
        """Return a second draw if only its arrays' contents differ, or else the usual values rescaled."""
        arguments, drawn, _ = self._draw(1)
        usual, ours, theirs = self.usual, leaves(self._arguments.named), leaves(arguments.named)
        alike = len(ours) == len(theirs) and drawn.arrays.keys() == usual.arrays.keys()
        if alike and all(self._interchangeable(a, b) for (_, a), (_, b) in zip(ours, theirs, strict=True)):
            fresh = [name for name, array in drawn.arrays.items() if array is not usual.arrays[name]]
            if not all(same_bytes(drawn.data[name], usual.data[name]) for name in fresh):
                return drawn
        floats = [name for name, array in usual.arrays.items() if "float" in type_name(array)]
        # The factors alternate, so that an output that holds the usual result does not become the other one.
        rescaled = {name: _rescaled(usual.arrays[name], 2 ** (at % 2)) for at, name in enumerate(floats)}
        return Values(usual.arrays | rescaled)

    def _interchangeable(self, one: Any, other: Any) -> bool:
        if any(one is each for each in self.usual.arrays.values()):
            return is_array(other) and layout_of(one) == layout_of(other)
        return one is other or (
            isinstance(one, int | float | str) and type(one) is type(other) and one == other
        )

    def _run_reference(self, values: Values) -> None:
        [copy], program = self.copies, self._program
        self.reset(copy, values, POISON)
        with program.reporting(f"{program.reference_name} failed at {problem_text(self._problem)}"):
            with guarded_allocations(POISON):
                results = results_in(copy.arguments.passed_to(program.reference))
            values.returned = [Expected(each) for each in results]
        for name, block in copy.blocks.items():
            known = name in self.other.written
            if name not in self._scratch and (known or not same_bytes(block.data, values.data[name])):
                values.written[name] = Expected(block.array, values.arrays[name], blank=name in self.blank)
                self.writable.add(name)
        if not are_guards_intact(copy.blocks.values()):
            faults = [
                e for name, block in copy.blocks.items() for e in damage_to(name, **block.broken_guards())
            ]
            raise AutotuneError(f"{program.place}: {program.reference_name} is wrong: {faults[0]}.")


def with_forward_strides(arguments: Arguments) -> Arguments:
    def forward(_: str, leaf: Any) -> Any:
        return leaf.copy() if type(leaf) is np.ndarray and min(leaf.strides, default=0) < 0 else leaf

    return Arguments(map_leaves(forward, arguments.named), arguments.positional)


def _rescaled(array: Array, divisor: float) -> Array:
    """Divide, then halve positive values and quarter negative ones. That keeps signs, zeros and order."""
    block = Guarded(array)
    block.data[:] = bytes_of(array)
    # Through the bytes, since the array's own elements may overlap.
    flat = block.data.view(array.dtype)
    values = widened(flat) / divisor
    flat[:] = cast_like(library_of(array).where(values < 0, values / 4, values / 2), array)
    return block.array
