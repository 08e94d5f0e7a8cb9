"""Whether two translation units give the same machine code, found with as few compilations as possible."""

import hashlib
import io
import os
import re
import shlex
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from elftools.elf.elffile import ELFFile

from autotune.devices.protocol import CompileError, Source, Target
from autotune.family.cache import CachingCompiler
from autotune.family.preprocessor import compiled_code, tokens_of
from tools.carry.revision import Unit

# Names that mean something to the compiler only in some places, such as the members of its vector types.
_CONTEXTUAL = {"x", "y", "z", "w", "begin", "end", "size", "get", "final", "override", "main"}
# These sections hold names, or a digest of them.
_NAMES_ONLY = re.compile(r"\.(\w*strtab|.*symtab|.*debug.*|comment|note\.gnu\.build-id|note\.nv\.tkinfo)")
# Archs of one vendor mostly compile the same tokens, so they share these results.
_RENAMINGS: dict[bytes, set[str] | None] = {}


class Comparer:
    def __init__(self, target: Target) -> None:
        self._target, self._binaries = target, CachingCompiler(target)
        self._verdicts: dict[tuple[Unit, Unit], bool] = {}
        # For each file, whether renaming left the machine code of its first renamed unit unchanged.
        self._ignores_names: dict[str, bool] = {}
        self._unknown_to_compiler: dict[str, bool] = {}
        # How many pairs of units each method has found equal.
        self.methods: Counter[str] = Counter()

    def same(self, old: Unit, new: Unit) -> bool:
        if (old, new) not in self._verdicts:
            method = self._proof(old, new)
            self._verdicts[old, new] = method is not None
            self.methods.update([method] if method else [])
        return self._verdicts[old, new]

    def _proof(self, old: Unit, new: Unit) -> str | None:
        """Return the method that shows the units to be equal, or None."""
        sizes = {each.source.wave_size or self._target.wave_size for each in (old, new)}
        if len(sizes) > 1:
            return None
        before, after = (compiled_code(each.source.text, self._target) for each in (old, new))
        if (before, old.entry) == (after, new.entry):
            return "by their tokens"
        name = new.source.name
        if self._target.is_gpu and self._only_renamed(before, after, old.entry, new.entry):
            if name not in self._ignores_names:
                self._ignores_names[name] = self._same_binary(old, new)
            if self._ignores_names[name]:
                return "by renaming"
        return "by compiling" if self._same_binary(old, new) else None

    def _only_renamed(self, before: Sequence[str], after: Sequence[str], *entries: str) -> bool:
        key = hashlib.sha256(repr((before, after, entries)).encode()).digest()
        if key not in _RENAMINGS:
            _RENAMINGS[key] = _renamed_names(_expanded(before), _expanded(after), entries)
        return (names := _RENAMINGS[key]) is not None and all(map(self._is_users_name, names))

    def _is_users_name(self, name: str) -> bool:
        """A namespace cannot take the name of a keyword, or of anything that the compiler declares."""
        if name not in self._unknown_to_compiler:
            probe = f"#ifdef {name}\n#error\n#endif\nnamespace {name} {{}}\n__global__ void probe_() {{}}\n"
            try:
                self._unknown_to_compiler[name] = bool(
                    re.fullmatch(r"[A-Za-z]\w*", name) and self._binaries.compile(Source("probe.cu", probe))
                )
            except CompileError:
                self._unknown_to_compiler[name] = False
        return self._unknown_to_compiler[name]

    def _same_binary(self, old: Unit, new: Unit) -> bool:
        try:
            return self._sections(old) == self._sections(new)
        except CompileError:
            return False

    def _sections(self, unit: Unit) -> object:
        """Return all of a binary but its symbols' names, and where its entry point lies."""
        elf: Any = ELFFile(io.BytesIO(self._binaries.compile(unit.source)))
        sections = [
            (each["sh_type"], each["sh_size"], each["sh_info"], each["sh_addralign"], each.data())
            for each in elf.iter_sections()
            if not _NAMES_ONLY.fullmatch(each.name)
        ]
        entries = elf.get_section_by_name(".symtab").get_symbol_by_name(unit.entry) or ()
        return sections, [(each["st_shndx"], each["st_value"]) for each in entries]


def _renamed_names(old: list[str] | None, new: list[str] | None, entries: tuple[str, ...]) -> set[str] | None:
    """Return the names in a one-to-one renaming that turns `old` into `new`, or None if there is no such."""
    if old is None or new is None or len(old) != len(new):
        return None
    pairs = {*zip(old, new, strict=True), entries}
    if not len(pairs) == len({each[0] for each in pairs}) == len({each[1] for each in pairs}):
        return None
    renamed = {name for pair in pairs if pair[0] != pair[1] for name in pair}
    if renamed and {"std", "__func__", "__PRETTY_FUNCTION__"}.intersection(old):
        return None
    return (
        None if renamed & {*_CONTEXTUAL, *_names_in_attributes(old), *_names_in_attributes(new)} else renamed
    )


def _expanded(code: Sequence[str]) -> list[str] | None:
    """Return the tokens with their macros expanded, or None if that depends on the compiler."""
    if any(each.startswith(("# if", "# include")) or "\n" in each[:-1] for each in code):
        return None
    text = " ".join(f"\n{each}" if each.endswith("\n") else each for each in code)
    command = [*shlex.split(os.environ.get("CC") or "cc"), "-E", "-P", "-undef", "-nostdinc", "-x", "c", "-"]
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        return None
    lines = map(tokens_of.__wrapped__, done.stdout.split("\n"))
    return [token for line in lines for token in ((*line, "\n") if line[:1] == ("#",) else line)]


def _names_in_attributes(tokens: Sequence[str]) -> Iterator[str]:
    """Yield the names inside attributes and pragmas, which may be the compiler's own."""
    for at, token in enumerate(tokens):
        if token == "pragma":
            yield from tokens[at : tokens.index("\n", at)]
        elif token in ("__attribute__", "__declspec") or (token == "[" and tokens[at + 1] == "["):
            depth = 0
            for inner in tokens[at + (token != "[") :]:
                depth += (inner in ("(", "[")) - (inner in (")", "]"))
                if depth <= 0:
                    break
                yield inner
