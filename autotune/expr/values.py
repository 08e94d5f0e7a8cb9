"""The values an expression can have."""

import re
from dataclasses import dataclass
from typing import TypeAlias

from autotune.errors import AutotuneError

INT_MIN = -(2**63)
INT_MAX = 2**63 - 1


@dataclass(frozen=True, order=True)
class Version:
    """A release number. Missing parts are zero, so "2" equals "2.0.0"."""

    major: int
    minor: int = 0
    patch: int = 0

    @classmethod
    def parse(cls, text: str) -> "Version":
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,6}){0,2}", text):
            raise AutotuneError(f'{text!r} is not a version. Write up to three numbers, as in "6.4.1".')
        return cls(*map(int, text.split(".")))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"


Value: TypeAlias = bool | int | float | str | Version | tuple[int | float | str, ...]
