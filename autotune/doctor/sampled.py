"""The selftest's problems for any space: a few of its workload for each variant, moved off round sizes."""

from autotune.errors import AutotuneError
from autotune.family.loading import Family
from autotune.results.model import Row
from autotune.space.conditions import Conditions
from autotune.space.model import Space, VariantSpec
from autotune.space.workload import Workload

# An axis with no more values than this probably selects code, as a head size or a flag does.
_FEW = 4


class SampledProblems:
    def __init__(self, space: Space, family: Family, conditions: Conditions, workload: Workload) -> None:
        self._space, self._family, self._conditions = space, family, conditions
        self._rows = sorted(workload, key=self._size)
        self._values = [set(column) for column in zip(*workload, strict=True)]

    def of(self, variant: VariantSpec) -> list[Row]:
        """Return the smallest problem for each value of the axes that select code, and one of median size."""
        admitted = [row for row in self._rows if self._conditions.admits(variant, row)]
        selecting = [
            slot
            for slot, axis in enumerate(self._space.axes)
            if axis.kind == "category" or len(self._values[slot]) <= _FEW
        ]
        firsts = {(slot, row[slot]): row for row in reversed(admitted) for slot in selecting}
        chosen = [*admitted[:1], *firsts.values(), *admitted[len(admitted) // 2 :][:1]]
        return list(dict.fromkeys(self._ragged(row, variant) for row in chosen))

    def _ragged(self, row: Row, variant: VariantSpec) -> Row:
        for slot, axis in enumerate(self._space.axes):
            value, listed = row[slot], [int(each) for each in self._values[slot] if axis.between]
            if listed and isinstance(value, int):
                near = (value + 3 * axis.step, value - axis.step)
                moved = ((*row[:slot], n, *row[slot + 1 :]) for n in near if min(listed) <= n <= max(listed))
                row = next((each for each in moved if self._can_run(each, variant)), row)
        return row

    def _can_run(self, row: Row, variant: VariantSpec) -> bool:
        try:
            self._size(row)
        except AutotuneError:
            return False
        return self._conditions.admits(variant, row)

    def _size(self, row: Row) -> int:
        return sum(array.size_bytes for array in self._family.arrays(self._space.problem(row)).values())
