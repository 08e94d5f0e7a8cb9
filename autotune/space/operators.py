"""Constant matrices that a workload is made of, read from NumPy and Matrix Market files."""

import gzip
import hashlib
import io
import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autotune.errors import AutotuneError

# Every space imports this module, and few have operators.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# The axes that an operator sets, as far as the space has them.
OPERATOR_AXES = ("m", "k", "nnz", "unique_abs", "k_used")
_SUFFIXES = (".npy", ".npz", ".mtx", ".mtx.gz", ".mm")
_MOST_ENTRIES = 1 << 24
_INTEGER, _REAL = r"[-+]?\d+", r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Operator:
    """A matrix in float64. Its `repr` changes whenever its values do."""

    name: str
    digest: str
    matrix: "NDArray[np.float64]" = field(repr=False, compare=False)
    axes: Mapping[str, int] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.name


def read_operators(path: Path) -> list[Operator]:
    """Return the matrices of a file, of a folder's files, or of the members in `ARCHIVE.npz/PATTERN`."""
    if path.is_dir():
        files = [each for each in sorted(path.iterdir()) if each.name.lower().endswith(_SUFFIXES)]
        found = [each for file in files if not file.name.startswith(".") for each in read_operators(file)]
    else:
        file, pattern = (path.parent, path.name) if path.parent.is_file() else (path, "*")
        try:
            found = [_operator(name, values) for name, values in _matrices(file, pattern)]
        except AutotuneError as error:
            raise AutotuneError(f"{file}: {error}") from error
        except (OSError, ValueError, EOFError, OverflowError, zipfile.BadZipFile, zlib.error) as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise AutotuneError(f"{file}: cannot read it: {cause}.") from error
    if not found:
        raise AutotuneError(f"{path}: no matrix is there. Name a {', '.join(_SUFFIXES)} file, or a folder.")
    return found


def _matrices(file: Path, pattern: str) -> Iterator[tuple[str, Any]]:
    import numpy as np

    with file.open("rb") as stream:
        magic = stream.read(6)
    if magic == b"\x93NUMPY":
        yield file.name, np.load(file, mmap_mode="r")
    elif magic.startswith(b"PK"):
        with np.load(file) as archive:
            if {"format", "shape", "data"} <= set(archive.files):
                from scipy.sparse import load_npz

                yield file.name, load_npz(file)
            else:
                yield from ((name, archive[name]) for name in archive.files if fnmatchcase(name, pattern))
    else:
        with (gzip.open if magic.startswith(b"\x1f\x8b") else open)(file, "rb") as packed:
            text = packed.read().decode("utf-8-sig", errors="replace")
        yield file.name, _matrix_market(text)


def _matrix_market(text: str) -> Any:
    from scipy.io import mminfo, mmread

    banner, *lines = text.strip().lower().splitlines() or [""]
    banner = " ".join(banner.split())
    if not banner.startswith("%%matrixmarket"):
        raise AutotuneError(
            "it is neither from numpy.save nor Matrix Market text in UTF-8, which opens with %%MatrixMarket."
        )
    if "complex" in banner:
        raise AutotuneError("its values are complex, and an operator's must be real.")
    # SciPy reads as much of a line as makes sense, so that "1,5" would become 1.
    value = _INTEGER if "integer" in banner else _REAL
    entry = value if "array" in banner else r"\d+ \d+" + ("" if "pattern" in banner else f" {value}")
    kept: list[str] = []
    for number, line in enumerate(lines, 2):
        # Fortran writes an exponent with D.
        if (plain := " ".join(line.replace("d", "e").replace("+", "").split())) and plain[0] != "%":
            if not re.fullmatch(entry if kept else r"\d+ \d+( \d+)?", plain):
                raise AutotuneError(
                    f"line {number}: {line.strip()[:60]!r} does not suit `{banner[15:80]}`. "
                    "Separate finite numbers by spaces, and write fractions with a point."
                )
            kept.append(plain)
    tidy = "\n".join([banner.replace("matrixmarket", "MatrixMarket"), *kept, ""])
    rows, columns, entries, *_ = mminfo(io.StringIO(tidy))
    _check_shape("the matrix", (rows, columns))
    if "coordinate" in banner and entries != len(kept) - 1:
        raise AutotuneError(f"it announces {entries} entries and has {len(kept) - 1}.")
    return mmread(io.StringIO(tidy))


def _check_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not 0 < math.prod(shape) <= _MOST_ENTRIES:
        raise AutotuneError(
            f"{name} has the shape {shape}. An operator has two dimensions and at most "
            f"{_MOST_ENTRIES:,} entries, zeros included."
        )


def _operator(name: str, values: Any) -> Operator:
    import numpy as np

    _check_shape(name, np.shape(values))
    if values.dtype.kind not in "biuf":
        raise AutotuneError(f"{name} holds {values.dtype}, and an operator's values must be real numbers.")
    matrix = np.array(values.toarray() if hasattr(values, "toarray") else values, np.float64, order="C")
    nonzero = matrix[matrix != 0]
    if not (len(nonzero) and np.isfinite(nonzero).all()):
        raise AutotuneError(f"{name} is all zeros, or has values that are not finite.")
    matrix.flags.writeable = False
    # Zero is one of the unique values, as it is in GiMMiK's count.
    unique_abs = len(np.unique(np.abs(nonzero))) + (len(nonzero) < matrix.size)
    sizes = (*matrix.shape, len(nonzero), unique_abs, int(matrix.any(axis=0).sum()))
    digest = hashlib.sha256(repr(matrix.shape).encode() + matrix.tobytes()).hexdigest()
    return Operator(name, digest, matrix, dict(zip(OPERATOR_AXES, sizes, strict=True)))
