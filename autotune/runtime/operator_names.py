"""The name of each dispatcher's PyTorch operator. It is reserved before PyTorch need have been imported."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

DISPATCHERS: WeakValueDictionary[str, Any] = WeakValueDictionary()
# A name is never used again, since an operator cannot be redefined.
_NUMBERS: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))


def identifier(text: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", text, flags=re.ASCII)


def reserve_name(space: str, dispatcher: object) -> str:
    """Return the space's name for its first dispatcher, and that name with a number for each later one."""
    name = identifier(space)
    if (number := next(_NUMBERS[name])) > 1:
        name = f"{name}__{number}"
    DISPATCHERS[name] = dispatcher
    return name
