"""The hash of a variant's code, by which stores and tables know what was measured."""

from collections.abc import Iterable
from typing import Self


class SourceHash(str):
    """A hash together with the earlier hashes that are known to stand for the same code."""

    earlier: tuple[str, ...]

    def __new__(cls, text: str, earlier: Iterable[str] = ()) -> Self:
        self = super().__new__(cls, text)
        self.earlier = tuple(earlier)
        return self


def earlier_hashes(source_hash: str) -> tuple[str, ...]:
    return source_hash.earlier if isinstance(source_hash, SourceHash) else ()


def same_source(one: str, other: str) -> bool:
    """Return whether times measured under either hash hold for the other."""
    return one == other or one in earlier_hashes(other) or other in earlier_hashes(one)
