"""Reading the header of a GGUF model.

`gguf.GGUFReader` needs the tensor data to be present and builds arrays for every token of the vocabulary,
which takes many seconds. This reader steps over both.
"""

import logging
import math
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from autotune.errors import AutotuneError

_log = logging.getLogger(__name__)
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_SPLIT_NAME = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
# An array that has a value for each block is kept. Longer ones are of the vocabulary.
_LONGEST_KEPT_ARRAY = 1024


@dataclass(frozen=True)
class Tensor:
    name: str
    sizes: tuple[int, ...]
    type_name: str


@dataclass(frozen=True)
class Header:
    """The metadata, without arrays of strings, and the tensors of all of a model's parts."""

    metadata: Mapping[str, Any]
    tensors: tuple[Tensor, ...]

    def setting(self, key: str) -> Any:
        """Return a value of the model's architecture, such as `expert_used_count`, or None."""
        return self.metadata.get(f"{self.metadata.get('general.architecture')}.{key}")


def read_header(path: Path) -> Header:
    """Read a model's header. `path` may be any part of a split model."""
    parts = [path]
    if match := _SPLIT_NAME.fullmatch(path.name):
        parts = [
            path.with_name(f"{match[1]}-{i:05}-of-{match[2]}.gguf") for i in range(1, int(match[2]) + 1)
        ] or parts
    headers = [_read_part(part) for part in parts]
    metadata = headers[0][0]
    if isinstance(count := metadata.get("split.count"), int) and count > len(parts):
        raise AutotuneError(
            f"{path}: one of {count} parts. Name the parts as in NAME-00001-of-{count:05}.gguf."
        )
    return Header(metadata, tuple(tensor for _, found in headers for tensor in found))


def _read_part(path: Path) -> tuple[dict[str, Any], list[Tensor]]:
    try:
        status = path.stat()
        return _parsed(path, status.st_size, status.st_ctime_ns)
    except OSError as error:
        raise AutotuneError(f"{path}: cannot read it: {error.strerror}.") from error
    except (KeyError, RecursionError) as error:
        raise AutotuneError(f"{path}: the GGUF header is damaged. Download the file again.") from error


@lru_cache(maxsize=64)
def _parsed(path: Path, size: int, changed_ns: int) -> tuple[dict[str, Any], list[Tensor]]:
    """Parse a file once for each size and time of change, so that its warning is given once."""
    with path.open("rb") as file:
        return _Parser(file, path).read()


class _Parser:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._size = file, path, path.stat().st_size
        self._order = "<"

    def read(self) -> tuple[dict[str, Any], list[Tensor]]:
        from gguf import GGML_QUANT_SIZES

        if self._file.read(4) != b"GGUF":
            raise AutotuneError(f"{self._path}: not a GGUF file (it may be a Git LFS pointer or a web page).")
        version = self._number("I")
        if version and not version & 0xFFFF:
            self._order, version = ">", version >> 24
        if version not in (2, 3):
            raise AutotuneError(f"{self._path}: GGUF version {version} is not supported, only 2 and 3.")
        tensor_count, key_count = self._number("Q"), self._number("Q")
        metadata = {self._string(): self._value(self._number("I")) for _ in range(key_count)}

        types = {int(each): (each.name, *sizes) for each, sizes in GGML_QUANT_SIZES.items()}
        tensors, data_bytes = [], 0
        for _ in range(tensor_count):
            name = self._string()
            sizes = tuple(self._number("Q") for _ in range(self._number("I")))
            code, offset = self._number("I"), self._number("Q")
            type_name, block_weights, block_bytes = types.get(code, (f"type{code}", 1, 0))
            tensors.append(Tensor(name, sizes, re.sub("_k$", "_K", type_name.lower())))
            data_bytes = max(data_bytes, offset + math.prod(sizes) // block_weights * block_bytes)
        if self._size < self._file.tell() + data_bytes:
            _log.warning("%s is truncated after its header. Only the header is needed.", self._path)
        return metadata, tensors

    def _take(self, count: int) -> bytes:
        if self._file.tell() + count > self._size:
            raise AutotuneError(
                f"{self._path}: truncated or damaged: the GGUF header runs past its {self._size:,} bytes. "
                "Download the file again."
            )
        return self._file.read(count)

    def _number(self, code: str) -> Any:
        return struct.unpack(self._order + code, self._take(struct.calcsize(self._order + code)))[0]

    def _string(self) -> str:
        return self._take(self._number("Q")).decode(errors="replace")

    def _value(self, kind: int) -> Any:
        if kind == _STRING:
            return self._string()
        if kind != _ARRAY:
            return self._number(_SCALARS[kind])
        item, count = self._number("I"), self._number("Q")
        if item in _SCALARS and count <= _LONGEST_KEPT_ARRAY:
            return [self._number(_SCALARS[item]) for _ in range(count)]
        if item in _SCALARS:
            self._take(count * struct.calcsize("<" + _SCALARS[item]))
        else:
            for _ in range(count):
                self._value(item)
        return None
