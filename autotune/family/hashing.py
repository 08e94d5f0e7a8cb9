"""The source hash of a kernel variant. It needs neither a device nor a compiler; see docs/checking.md."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from autotune.devices.protocol import Target
from autotune.errors import AutotuneError
from autotune.family.interface import Generated
from autotune.family.loading import Family
from autotune.family.preprocessor import compiled_code
from autotune.family.sources import Sources
from autotune.files import read_text
from autotune.results.model import Row
from autotune.space.examples import extremes
from autotune.space.model import Space, VariantSpec
from autotune.table.source_hash import SourceHash


def carried_path(family: Family) -> Path:
    """Return the file that lists, by arch, the earlier hashes that are equivalent to each current one."""
    return family.path / "carried.json" if family.path.is_dir() else family.path.with_suffix(".carried.json")


def read_carried(family: Family) -> dict[str, dict[str, list[str]]]:
    if not (path := carried_path(family)).exists():
        return {}
    try:
        content = json.loads(read_text(path))
        if content["format"] != 1:
            raise ValueError(f"its format is {content['format']}, and this release reads 1")
        return {
            arch: {new: old.split() for new, old in each.items()} for arch, each in content["archs"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise AutotuneError(f"{path}: cannot read it ({error}). Restore it, or delete it.") from error


class SourceHasher:
    """Hashes a variant's parameters, its family's Python, and the code that it compiles for a target."""

    def __init__(self, space: Space, family: Family, target: Target, sources: Sources | None = None) -> None:
        self._space, self._family, self._target = space, family, target
        self._sources = sources or Sources()
        self._carried = read_carried(family).get(target.arch, {})
        self._digests: dict[tuple[str, frozenset[str]], str] = {}

    def __call__(self, variant: VariantSpec, problems: Sequence[Row]) -> SourceHash:
        planned = {
            row: self._family.plan(self._space.problem(row), variant.params, self._target).kernels
            for row in problems
        }
        kernels = [kernel for each in planned.values() for kernel in each]
        texts = {self._sources.text(each): isinstance(each.source, Generated) for each in kernels}
        macros = frozenset(name for each in kernels for name in each.defines)
        code = {text if generated else self._digest(text, macros) for text, generated in texts.items()}
        current = _hash(self._family.digest, variant.params, sorted(code))
        # Release 0.1.0 hashed the files' text, and its stores and tables hold while that is unchanged.
        read = {self._sources.text(each) for row in extremes(self._space, problems) for each in planned[row]}
        verbatim = _hash(self._family.text_digest, variant.params, sorted(read))
        return SourceHash(current, [verbatim, *self._carried.get(current, ())])

    def _digest(self, text: str, macros: frozenset[str]) -> str:
        if (text, macros) not in self._digests:
            self._digests[text, macros] = _hash(compiled_code(text, self._target, macros))
        return self._digests[text, macros]


def _hash(*content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:16]
