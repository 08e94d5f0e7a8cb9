"""What the output of llama.cpp's tools has in common: builds, and ggml's start-up log."""

import re
from collections.abc import Collection

from autotune.results.importers import Source

_DEVICE = re.compile(
    r"^\s*Device \d+: .*?, (?:(gfx[0-9a-f]+)\b|compute capability (\d+)\.(\d))", re.MULTILINE
)


def variant_names(source: Source, builds: Collection[str]) -> dict[str, str]:
    """Return a variant's name for each build. Several builds are named by the words in which they differ."""
    shared = set.intersection(*(set(build.split()) for build in builds))
    words = {build: [each for each in build.split() if each not in shared] for build in builds}
    return {
        build: "-".join(filter(None, (source.label, *words[build]))) or source.variant for build in builds
    }


def logged_arch(text: str) -> str:
    """Return the arch that ggml logged on starting, or "" if it logged none or several."""
    archs = {amd or f"sm_{major}{minor}" for amd, major, minor in _DEVICE.findall(text)}
    return archs.pop() if len(archs) == 1 else ""
