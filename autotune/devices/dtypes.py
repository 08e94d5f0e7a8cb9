"""Element types by name: NumPy's own, and bfloat16 and the float8 types, which ml_dtypes adds to NumPy."""

from typing import Any


def numpy_dtype(name: Any) -> Any:
    """Return the NumPy type of this name."""
    import ml_dtypes  # noqa: F401
    import numpy as np

    return np.dtype(name)


def is_float(dtype: Any) -> bool:
    """Return whether this is a real floating-point type. `np.issubdtype` misses those of ml_dtypes."""
    return "float" in numpy_dtype(dtype).name


def epsilon(dtype: Any) -> float:
    """Return the gap between 1 and the next value of a floating-point type, or 0 for any other type."""
    import ml_dtypes

    return float(ml_dtypes.finfo(numpy_dtype(dtype)).eps) if is_float(dtype) else 0.0
