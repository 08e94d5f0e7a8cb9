"""Compiling a space's kernels for an arch that need not be attached."""

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from autotune.arguments import checked
from autotune.devices import DEVICES, open_compiler, plugin_for_arch
from autotune.devices.protocol import Source, Target
from autotune.errors import AutotuneError
from autotune.family import Kernel
from autotune.family.sources import Sources
from autotune.files import write_atomically
from autotune.runners.kernel.compilation import CompilerPool
from autotune.runners.kernel.options import family_of
from autotune.runners.protocol import OnProgress
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space
from autotune.space.toolchain import probe
from autotune.space.workload import chosen_workload, with_operators

# Plans need some number. It sizes grids, which a binary does not contain. Only Hopper's plans also choose
# tiles by it, so those get an H100's.
_COMPUTE_UNITS, _HOPPER_COMPUTE_UNITS = 61, 132


@checked
def build(
    space: str | PathLike[str],
    arch: str,
    out: str | PathLike[str],
    *,
    values: Mapping[str, Sequence[Any]] | None = None,
    operators: Sequence[str | PathLike[str]] = (),
    on_progress: OnProgress | None = None,
) -> list[Path]:
    """Write every binary that the space's workload needs on `arch`, and `manifest.json`. Needs no GPU.

    `values` replace the workload's own, by axis, and the matrices in `operators` replace its operators.
    """
    loaded, target = with_operators(load_space(space), operators), _target(arch)
    name = target.arch
    family, compiler, sources = family_of(loaded), open_compiler(target), Sources()
    conditions = Conditions(loaded, target.facts, probe(loaded, compiler.versions, target.facts))

    kernels: dict[Source, Kernel] = {}
    users: dict[Source, set[str]] = defaultdict(set)
    for row in chosen_workload(loaded, target.facts, None, values or {}):
        for variant in loaded.variants:
            if conditions.admits(variant, row):
                for kernel in family.plan(loaded.problem(row), variant.params, target).kernels:
                    kernels.setdefault(sources(kernel), kernel)
                    users[sources(kernel)].add(variant.name)
    if not kernels:
        raise AutotuneError(f"{loaded.path}: no variant has a kernel to compile for {name}.")

    with closing(CompilerPool(target, compiler.identity, loaded.timing.compile_limit_s)) as pool:
        pool.compile(kernels, math.inf, on_progress)
    manifest: dict[str, dict[str, Any]] = {}
    for source, kernel in kernels.items():
        if binary := pool.cache.get(source):
            file = _file_name(source, sorted(users[source]), kernel) + compiler.suffix
            write_atomically(Path(out, file), binary)
            manifest[file] = {
                "source": source.name,
                "defines": dict(kernel.defines),
                "wave_size": kernel.wave_size,
                "variants": sorted(users[source]),
                **DEVICES.get(target.kind).describe_binary(binary),
            }
    document = {
        "format": 1,
        "space": loaded.name,
        "arch": name,
        "compiler": compiler.identity,
        "files": manifest,
    }
    write_atomically(Path(out, "manifest.json"), json.dumps(document, indent=1) + "\n")
    if failed := [source for source in kernels if pool.outcomes[source]]:
        raise AutotuneError(
            f"{len(failed)} of {len(kernels)} kernels did not compile for {name}; the others are in {out}. "
            f"The first is of {min(users[failed[0]])}:\n{pool.outcomes[failed[0]]}"
        )
    return [Path(out, file) for file in manifest]


def _target(arch: str) -> Target:
    if not (plugin := plugin_for_arch(spelt := arch.strip().lower())):
        raise AutotuneError(
            f"{arch!r} is not an arch. Write one such as sm_90, gfx942, gfx90a:sramecc+:xnack- or x86-64-v3."
        )
    name, colon, suffix = spelt.partition(":")
    # nvcc's sm_90a is the same card as sm_90. Each source says whether it needs the card's own instructions.
    name = re.sub(r"^(sm_\d+)a$", r"\1", name)
    compute_units = _HOPPER_COMPUTE_UNITS if name == "sm_90" else _COMPUTE_UNITS
    return Target(plugin.name, name, compute_units, colon + suffix)


def _file_name(source: Source, variants: list[str], kernel: Kernel) -> str:
    words = [Path(each).stem for each in kernel.defines.values() if isinstance(each, str)]
    digest = hashlib.sha256(f"{source.wave_size}{source.text}{source.recipe}".encode()).hexdigest()[:8]
    parts = [Path(source.name).stem, *variants[: len(variants) == 1], *words, digest]
    return re.sub(r"[^\w-]", "_", "-".join(parts))[-200:]
