"""How far an output is from its reference, and how far it may be."""

import math
from collections.abc import Iterable

import numpy as np

from autotune.runners.python.arrays import Array, is_tensor, library_of, type_name, widened

# Normalised mean square errors, by the start of a type's name. float32 allows for TF32, which is Triton's
# default for products.
_TOLERANCES = {
    "float8_e5": 2e-2,
    "float8": 5e-3,
    "bfloat16": 2e-4,
    "float16": 1e-5,
    "float32": 1e-5,
    "complex64": 1e-5,
    "float64": 1e-16,
    "complex128": 1e-16,
}


def default_tolerance(inputs: Iterable[Array], output_types: Iterable[str]) -> float:
    """Return the tolerance of the least precise type. Integers and booleans must be exact."""

    def of(name: str) -> float:
        return next((value for start, value in _TOLERANCES.items() if name.startswith(start)), 0.0)

    # The reference reads the same fp8 inputs, so their own rounding is no part of the error.
    of_inputs = [min(of(type_name(each)), _TOLERANCES["bfloat16"]) for each in inputs]
    of_outputs = max(map(of, output_types))
    return of_outputs and max([of_outputs, *of_inputs])


class Expected:
    """A copy of one output of the reference.

    `before` is what the array held before the reference wrote to it. What the reference left as it was does
    not count towards the output's magnitude, and with `blank` it counts as not written.
    """

    def __init__(self, output: Array, before: Array | None = None, *, blank: bool = False) -> None:
        self.shape, self.type = tuple(output.shape), type_name(output)
        values = self._values = widened(output)
        library = self._library = library_of(values)
        counted = library.isfinite(values)
        self._all_finite = bool(counted.all()) and not blank
        self._unwritten = values != values
        if before is not None:
            untouched = values == widened(before)
            # The array may have held the right result already.
            counted = counted if untouched.all() else counted & ~untouched
            self._unwritten = self._unwritten | untouched if blank else self._unwritten
        self.is_empty = bool(self._unwritten.all())
        with np.errstate(all="ignore"):
            squares = library.where(counted, abs(values) ** 2, 0)
        self._mean_square = float(squares.sum()) / max(int(counted.sum()), 1) or 1.0
        # Rounding errors grow with a value, so each value's error is taken relative to its own size too.
        self._sizes = squares + self._mean_square

    def errors(self, output: Array, *, strict: bool) -> tuple[float, float]:
        """Return the mean and the largest normalised square error.

        With `strict`, the output was poisoned, and must be unwritten wherever the reference's is.
        """
        library, expected, values = self._library, self._values, widened(output)
        if library is not np:
            values = library.as_tensor(values, device=expected.device)
        elif is_tensor(values):
            values = values.cpu().numpy()
        with np.errstate(all="ignore"):
            squares = abs(values - expected) ** 2
            if not self._all_finite:
                excused = self._unwritten & (values != values) if strict else self._unwritten
                squares = library.where(excused | (values == expected), 0, squares)
                # The reference wrote nothing there, which is far from any finite value.
                squares = library.where(self._unwritten & (squares != 0), self._sizes, squares)
            mean = float(squares.mean()) / self._mean_square
            return mean, float((squares / self._sizes).max()) if mean and math.isfinite(mean) else mean
