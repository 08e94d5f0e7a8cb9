"""The matrices of a GGUF model, from its header alone.

`gguf.GGUFReader` needs the tensor data to be present and builds arrays for every token of the vocabulary,
which takes many seconds. This reader steps over both.
"""

import logging
import math
import re
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from autotune.errors import AutotuneError

_log = logging.getLogger(__name__)
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_SPLIT_NAME = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
# Two-dimensional, but looked up by row or convolved rather than multiplied.
_NOT_MULTIPLIED = re.compile(r"(token_embd|position_embd|token_types|conv1d|ssm_a)\b|norm|\.bias$")


@dataclass(frozen=True)
class _Tensor:
    name: str
    sizes: tuple[int, ...]
    type_name: str


def read_layers(path: Path) -> Counter[tuple[str, int, int]]:
    """Count each (type, m, k) that is multiplied for one token. `path` may be any part of a split model."""
    parts = [path]
    if match := _SPLIT_NAME.fullmatch(path.name):
        parts = [
            path.with_name(f"{match[1]}-{i:05}-of-{match[2]}.gguf") for i in range(1, int(match[2]) + 1)
        ] or parts
    headers = [_read_header(part) for part in parts]
    metadata = headers[0][0]
    if isinstance(count := metadata.get("split.count"), int) and count > len(parts):
        raise AutotuneError(
            f"{path}: one of {count} parts. Name the parts as in NAME-00001-of-{count:05}.gguf."
        )

    tensors = [tensor for _, found in headers for tensor in found]
    tied = not any(tensor.name == "output.weight" for tensor in tensors)
    experts_used = metadata.get(f"{metadata.get('general.architecture')}.expert_used_count")
    layers: Counter[tuple[str, int, int]] = Counter()
    for tensor in tensors:
        is_output = tied and tensor.name == "token_embd.weight"
        if (
            len(tensor.sizes) > 1
            and min(tensor.sizes[:2]) > 1
            and (is_output or not _NOT_MULTIPLIED.search(tensor.name))
        ):
            k, m, *stack = tensor.sizes
            routed = "_exps" in tensor.name and isinstance(experts_used, int) and experts_used
            layers[tensor.type_name, m, k] += routed or math.prod(stack)
    if not layers:
        raise AutotuneError(f"{path}: the file has no weight matrices. Is it only a vocabulary?")
    return layers


def _read_header(path: Path) -> tuple[dict[str, Any], list[_Tensor]]:
    try:
        with path.open("rb") as file:
            return _Header(file, path).read()
    except OSError as error:
        raise AutotuneError(f"{path}: cannot read it: {error.strerror}.") from error
    except (KeyError, RecursionError) as error:
        raise AutotuneError(f"{path}: the GGUF header is damaged. Download the file again.") from error


class _Header:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._size = file, path, path.stat().st_size
        self._order = "<"

    def read(self) -> tuple[dict[str, Any], list[_Tensor]]:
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
            tensors.append(_Tensor(name, sizes, re.sub("_k$", "_K", type_name.lower())))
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
        if item in _SCALARS:
            self._take(count * struct.calcsize("<" + _SCALARS[item]))
        else:
            for _ in range(count):
                self._value(item)
        return None
