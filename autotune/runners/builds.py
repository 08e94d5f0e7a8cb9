"""What the runners of other programs' builds share: `--variant LABEL=BUILD_DIR`, and ties."""

import logging
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from autotune.errors import AutotuneError, suggest
from autotune.expr import outcomes, parse
from autotune.results import ties
from autotune.runners.protocol import Sample
from autotune.space.model import Space, Template, VariantSpec
from autotune.space.schema import Section

_log = logging.getLogger(__name__)
# Builds live in processes of their own, and the same kernel differs steadily between two by a percent or so.
# Repeats cannot reveal that, so runs state the margin under which a difference is a tie.
TIE = {"tie": f"{ties.TIE:.0%}"}
# A build that `tune --source` kept holds this file, whose text changes whenever the build does.
BUILD_ID_FILE = ".autotune-build"


class BuildOptions(Section):
    """The keys of `[runner]` that concern builds."""

    # Folders by label, relative to the space file.
    builds: dict[str, str] = Field(default_factory=dict)
    # Whether a label that the space does not know adds a variant.
    any_builds: bool = False


class BuildParams(Section):
    """The keys of a variant's `params` that concern builds."""

    # The label of its build. By default its own name.
    build: str | None = None
    # Whether to leave the variant out when no folder is given for it.
    optional: bool = False


class Duplicates:
    """Shares samples between variants that run one build in one way, so that noise cannot rank them."""

    def __init__(self, key: Callable[[VariantSpec], Hashable]) -> None:
        self._key = key
        self._by_key: dict[Hashable, VariantSpec] = {}
        self._originals: dict[str, VariantSpec] = {}
        self._samples: dict[str, list[Sample]] = {}
        self._taken: dict[str, int] = {}

    def original(self, variant: VariantSpec) -> VariantSpec:
        if variant.name not in self._originals:
            first = self._originals[variant.name] = self._by_key.setdefault(self._key(variant), variant)
            if first.name != variant.name:
                _log.warning(
                    "%s and %s are the same build run the same way: a tie.", first.name, variant.name
                )
        return self._originals[variant.name]

    def begin(self, variants: Sequence[VariantSpec]) -> list[VariantSpec]:
        """Start on a new problem, and return the variants that really run."""
        running = {each.name: each for each in map(self.original, variants)}
        self._samples = {name: [] for name in running}
        self._taken = {each.name: 0 for each in variants}
        return list(running.values())

    def sample(self, variant: VariantSpec, measure: Callable[[VariantSpec], Sample]) -> Sample:
        original = self.original(variant)
        samples, index = self._samples[original.name], self._taken[variant.name]
        if index == len(samples):
            samples.append(measure(original))
        self._taken[variant.name] += 1
        return samples[index]


def assign_builds(
    space: Space, options: BuildOptions, given: Mapping[str, Path], without: Collection[str] = ()
) -> Space:
    """Return the space with the variants that have a build, and `runner.builds` keyed by variant and label.

    The variants named in `without` need no build.
    """
    takers = [each for each in space.variants if options.any_builds or each.name not in without]
    known = {label for each in takers for label in (each.name, _label(each.name, each.params))}
    added = [label for label in given if label not in known]
    if added and not options.any_builds:
        raise AutotuneError(f"--variant: {space.name} has no build {added[0]!r}. {suggest(added[0], known)}")
    folders = {label: space.path.parent / Path(each).expanduser() for label, each in options.builds.items()}
    folders |= given
    for label, folder in folders.items():
        if not folder.is_dir():
            raise AutotuneError(f"The build {label} is said to be in {folder}, and that is not a folder.")

    new = tuple(Template(label, {}, parse("True")) for label in added)
    variants = (*space.variants, *(VariantSpec(each.name, {}, each.requires) for each in new))
    absent = [each for each in variants if _folder(folders, each.name, each.params) is None]
    absent = [each for each in absent if each.name not in without]
    if needed := {_label(each.name, each.params): 0 for each in absent if not each.params.get("optional")}:
        flags = " ".join(f"--variant {label}=BUILD_DIR" for label in needed)
        raise AutotuneError(f"{space.name} needs to know where its builds are. Add {flags}.")
    dropped = {each.name for each in absent}
    if len(dropped) == len(variants):
        raise AutotuneError(
            f"{space.name} compares builds. Add --variant LABEL=BUILD_DIR for each, today's build first."
        )

    incumbent = space.incumbent
    if incumbent is not None and outcomes(incumbent) & dropped:
        incumbent = None
    elif incumbent is None and options.any_builds and len(given) > 1:
        first = next(iter(given))
        incumbent = parse(repr(first)) if first in {each.name for each in variants} else None
    return replace(
        space,
        templates=tuple(each for each in (*space.templates, *new) if each.name not in dropped),
        variants=tuple(each for each in variants if each.name not in dropped),
        incumbent=incumbent,
        runner={**space.runner, "builds": {label: str(each.resolve()) for label, each in folders.items()}},
    )


def build_of(options: BuildOptions, variant: VariantSpec) -> Path:
    """Return the folder of a variant's build, in a space that `assign_builds` returned."""
    folder = _folder(options.builds, variant.name, variant.params)
    if folder is None:
        raise AutotuneError(f"{variant.name} has no build. Give it a `build` label in its `params`.")
    return Path(folder)


def _label(name: str, params: Mapping[str, Any]) -> str:
    return str(params.get("build", name))


def _folder(folders: Mapping[str, Any], name: str, params: Mapping[str, Any]) -> Any:
    return folders.get(name, folders.get(_label(name, params)))
