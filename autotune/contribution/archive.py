"""The contribution file: a ZIP archive with a manifest. docs/contributing-results.md describes the format."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from autotune.errors import AutotuneError
from autotune.files import write_atomically
from autotune.runners.plugin import plugin_of
from autotune.space.loading import built_in_spaces, load_space

FORMAT, FORMAT_VERSION = "autotune-contribution", 1
MANIFEST = "manifest.json"
# The files of each space, in a folder of its name. Any of them may be missing.
SELFTEST, STORE, TABLE = "selftest.txt", "results.sqlite", "table.json"
# Ten minutes of tuning give a few MiB.
_MOST_BYTES = 256 << 20


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


class SpaceOutcome(_Strict):
    selftest: Literal["passed", "failed", "not run"] = "not run"
    # The variants whose outputs were wrong, as opposed to those that could not run.
    wrong_variants: list[str] = []
    # Why the selftest or the tuning stopped.
    errors: list[str] = []


class Manifest(_Strict):
    format: Literal["autotune-contribution"] = "autotune-contribution"
    version: int = FORMAT_VERSION
    # The release that wrote the file.
    release: str
    # It becomes part of file names.
    arch: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")]
    device: Annotated[str, Field(min_length=1, max_length=120)]
    fingerprint: dict[str, str]
    spaces: Annotated[dict[str, SpaceOutcome], Field(min_length=1)]


def kernel_spaces() -> list[str]:
    """Return the names of the built-in spaces that time the package's own kernel families."""
    return [name for name in built_in_spaces() if plugin_of(load_space(name)).compiles_kernels]


def write_archive(path: Path, manifest: Manifest, files: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in {MANIFEST: manifest.model_dump_json(indent=1).encode(), **files}.items():
            # A bare ZipInfo has a fixed date and no owner.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    write_atomically(path, buffer.getvalue())


def read_archive(path: Path) -> tuple[Manifest, dict[str, bytes]]:
    """Return the manifest and the other files. The archive is untrusted, so nothing is unpacked by name."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if sum(each.file_size for each in members) > _MOST_BYTES:
                raise AutotuneError(f"it unpacks to more than {_MOST_BYTES >> 20} MiB.")
            # Only these two are unpacked in pieces, and so cannot exceed the size that they declare.
            if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members):
                raise AutotuneError("it is not compressed with Deflate.")
            files = {each.filename: archive.open(each).read(each.file_size + 1) for each in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise AutotuneError(f"not a whole ZIP archive ({error}). Ask for the file again.") from error
    except OSError as error:
        raise AutotuneError(f"cannot read it: {error.strerror}.") from error
    if len(files) != len(members):
        raise AutotuneError("it holds two files of one name.")
    manifest = _parse_manifest(files.pop(MANIFEST, b""))
    if unknown := manifest.spaces.keys() - set(kernel_spaces()):
        raise AutotuneError(f"{min(unknown)!r} is not a built-in space of kernels.")
    expected = {f"{space}/{name}" for space in manifest.spaces for name in (SELFTEST, STORE, TABLE)}
    if unknown := files.keys() - expected:
        raise AutotuneError(f"it holds {min(unknown)!r}, which `autotune contribute` does not write.")
    return manifest, files


def _parse_manifest(content: bytes) -> Manifest:
    try:
        data = json.loads(content)
        is_ours, is_newer = data["format"] == FORMAT, data["version"] > FORMAT_VERSION
    except (KeyError, RecursionError, TypeError, ValueError):
        is_ours = is_newer = False
    if not is_ours:
        raise AutotuneError(f"it has no {MANIFEST} of a contribution. `autotune contribute` writes one.")
    if is_newer:
        raise AutotuneError(
            f"it has format version {data['version']}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade dispatch-autotune."
        )
    try:
        return Manifest.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise AutotuneError(f"{MANIFEST}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
