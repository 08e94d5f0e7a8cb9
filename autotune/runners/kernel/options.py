"""The `[runner]` table of a kernel space."""

from autotune.devices.protocol import Target
from autotune.errors import AutotuneError
from autotune.family.hashing import SourceHasher
from autotune.family.loading import Family
from autotune.runners.plugin import plugin_of, read_options
from autotune.space.model import Space
from autotune.space.schema import Section


class Options(Section):
    # The family's module, relative to the space file.
    family: str


def family_of(space: Space) -> Family:
    if not (plugin := plugin_of(space)).compiles_kernels:
        raise AutotuneError(f"{space.path}: its runner is {plugin.name!r}, so it has no kernels to compile.")
    return Family((space.path.parent / read_options(space).family).resolve())


def hasher_of(space: Space, target: Target) -> SourceHasher:
    return SourceHasher(space, family_of(space), target)
