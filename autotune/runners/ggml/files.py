"""The shared libraries of one build."""

import hashlib
import mmap
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from autotune.errors import AutotuneError

_SUFFIX = ".dylib" if sys.platform == "darwin" else ".so"
# Where llama.cpp's build folder, an installation and ggml's own build folder keep them.
_PLACES = ("", "bin/", "lib/", "lib64/", "src/", "src/ggml-*/")


@dataclass(frozen=True)
class BuildFiles:
    folder: Path
    base: Path
    registry: Path
    backends: tuple[Path, ...]

    @staticmethod
    def find(folder: Path) -> "BuildFiles":
        found: dict[str, Path] = {}
        for place in _PLACES:
            for suffix in dict.fromkeys((_SUFFIX, ".so")):
                for path in sorted(folder.glob(f"{place}libggml*{suffix}")):
                    if path.is_file() and "." not in path.stem:
                        found.setdefault(path.stem, path)
        if "libggml" not in found:
            raise AutotuneError(
                f"{folder}: there is no libggml{_SUFFIX} in it, or in its bin, lib or src. Name the build "
                "folder of a llama.cpp or ggml that was configured with -DBUILD_SHARED_LIBS=ON."
            )
        if "libggml-base" not in found:
            raise AutotuneError(
                f"{folder}: there is no libggml-base{_SUFFIX}, so this build is incomplete or too old. "
                "Build a ggml of July 2025 or later."
            )
        return BuildFiles(folder, found.pop("libggml-base"), found.pop("libggml"), tuple(found.values()))

    @cached_property
    def digest(self) -> str:
        whole = hashlib.sha256()
        for path in (self.base, self.registry, *self.backends):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()

    def mentions(self, text: str) -> bool:
        """Return whether any of the libraries contains the text, such as a variable's name."""
        for path in (self.base, self.registry, *self.backends):
            if path.stat().st_size:
                with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    if content.find(text.encode()) >= 0:
                        return True
        return False
