"""The `[runner]` table of a kernel space."""

from autotune.errors import AutotuneError
from autotune.family.loading import Family
from autotune.space.model import Space
from autotune.space.schema import Section, validated


class _Options(Section):
    kind: str
    family: str


def family_of(space: Space) -> Family:
    """The space's family, whose path is relative to the space file."""
    try:
        if space.runner["kind"] != "kernel":
            raise AutotuneError(f"its runner is {space.runner['kind']!r}, so it has no kernels to compile.")
        options = validated(_Options, space.runner, "runner")
    except AutotuneError as error:
        raise AutotuneError(f"{space.path}: {error}") from error
    return Family((space.path.parent / options.family).resolve())
