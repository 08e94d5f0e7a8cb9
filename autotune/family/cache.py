"""Compiled kernels on disk, keyed by source, target and compiler."""

import hashlib
import os
from pathlib import Path

import platformdirs

from autotune.devices import open_compiler
from autotune.devices.protocol import Source, Target
from autotune.errors import AutotuneError
from autotune.files import write_atomically


class BinaryCache:
    """Stores each binary after its checksum, so that a damaged one is compiled again and never run."""

    def __init__(self, target: Target, compiler_identity: str) -> None:
        self._folder = Path(
            os.environ.get("AUTOTUNE_CACHE") or platformdirs.user_cache_dir("dispatch-autotune")
        )
        self._salt = f"{target.arch}{target.arch_suffix}\0{compiler_identity}"

    def get(self, source: Source) -> bytes | None:
        try:
            stored = self._path(source).read_bytes()
        except OSError:
            return None
        return stored[32:] if hashlib.sha256(stored[32:]).digest() == stored[:32] else None

    def put(self, source: Source, binary: bytes) -> None:
        try:
            write_atomically(self._path(source), hashlib.sha256(binary).digest() + binary)
        except AutotuneError as error:
            raise AutotuneError(f"{error} Set AUTOTUNE_CACHE to a folder for compiled kernels.") from error

    def _path(self, source: Source) -> Path:
        key = f"{self._salt}\0{source.wave_size}\0{source.text}{source.recipe}"
        return self._folder / hashlib.sha256(key.encode()).hexdigest()


class CachingCompiler:
    """Compiles the sources that are not in the cache. Generated sources with equal text share a binary."""

    def __init__(self, target: Target) -> None:
        self.compiler = open_compiler(target)
        self._cache = BinaryCache(target, self.compiler.identity)

    def compile(self, source: Source) -> bytes:
        if (binary := self._cache.get(source)) is None:
            binary = self.compile(source.written()) if source.generate else self.compiler.compile(source)
            self._cache.put(source, binary)
        return binary
