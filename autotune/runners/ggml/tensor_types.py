"""Finding a build's tensor types by name, since their numbers differ between versions and forks."""

import re
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from autotune.errors import AutotuneError
from autotune.runners.ggml.api import Api
from autotune.runners.ggml.files import BuildFiles
from autotune.runners.protocol import CellError
from autotune.runners.worker import Worker

# What the runner itself needs.
PLAIN_TYPES = ("f32", "f16", "i8", "i32")
_MOST_TYPES = 1024
_LIMIT_S = 20


@dataclass(frozen=True)
class TensorType:
    name: str
    number: int
    block_values: int
    block_bytes: int
    # Whether the build can turn floats into it and back.
    convertible: bool

    def size_bytes(self, values: int) -> int:
        return values // self.block_values * self.block_bytes


class _Reader:
    def __init__(self, files: BuildFiles) -> None:
        self._files, self._api = files, Api(files)

    def read(self, number: int) -> TensorType | None:
        """Return the type of this number, or None if the number has been retired."""
        api = self._api
        name, values = (api.type_name(number) or b"").decode(errors="replace"), api.blck_size(number)
        if not re.fullmatch(r"\w+", name, re.ASCII) or not 0 < values <= 1 << 16:
            return None
        traits = api.get_type_traits(number).contents
        if (traits.blck_size, traits.type_size) != (values, api.type_size(number)):
            raise AutotuneError(
                f"{self._files.base}: its ggml_type_traits has a layout that is not upstream's."
            )
        return TensorType(name, number, values, traits.type_size, name == "f32" or bool(traits.to_float))


def find_types(files: BuildFiles, wanted: Collection[str]) -> dict[str, TensorType]:
    """Return the build's types by lower-case name, reading until all the wanted ones are found."""
    missing, found = {name.lower() for name in (*PLAIN_TYPES, *wanted)}, dict[str, TensorType]()
    # No function gives the number of types, and asking for one past the last ends the process.
    worker = Worker(_Reader, files, environment={"GGML_NO_BACKTRACE": "1"})
    with ExitStack() as stack, suppress(CellError):
        stack.callback(worker.stop)
        for number in range(_MOST_TYPES):
            if each := worker.call("read", number, limit_s=_LIMIT_S):
                found.setdefault(each.name.lower(), each)
            if missing <= found.keys():
                break
    if not set(PLAIN_TYPES) <= found.keys():
        raise AutotuneError(f"{files.base}: it lacks one of the types {', '.join(PLAIN_TYPES)}.")
    return found
