"""Which edits of a family and of its modules change a variant's hash."""

import shutil
import sys
from pathlib import Path

import pytest

from autotune import AutotuneError, SweepOptions, check_table, fit, load_table, sweep_space
from autotune.checking.staleness import recorded_target
from autotune.devices.protocol import Target
from autotune.family.hashing import SourceHasher
from autotune.family.loading import Family
from autotune.family.sources import Sources
from autotune.runners.kernel.options import family_of
from autotune.shipped import KERNELS, MODELS, SPACES
from autotune.space.loading import load_space
from autotune.table.source_hash import same_source
from tests.compatibility.record_release import FIXTURES

CPU = Target("cpu", "x86-64-v3")
ON_PATH = "import sys\nsys.path.insert(0, str(HERE.parent / 'library'))\n"


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A copy of the transpose example, and a package of the user's own beside it."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "library" / "tiling").mkdir(parents=True)
    (tmp_path / "library" / "tiling" / "__init__.py").write_text("from . import sizes\n")
    (tmp_path / "library" / "tiling" / "sizes.py").write_text("THREADS = 256\n")
    yield shutil.copytree(FIXTURES / "transpose", tmp_path / "transpose")
    for name in ("tiling", "tiling.sizes"):
        sys.modules.pop(name, None)


def sweep(folder):
    options = SweepOptions(device="cpu", values={"rows": [4], "columns": [4]})
    return sweep_space(folder / "transpose.toml", folder / "r.sqlite", options)


def digest(folder):
    return Family(folder / "family.py").digest


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("TOLERANCE = 0", "# Exact.\n\nTOLERANCE = (\n    0\n)", True),
        ('"rows"', "'rows'", True),
        ("Lets a Dispatcher", "Let a Dispatcher", True),
        ("TOLERANCE = 0", "TOLERANCE = 0.5", False),
        ("block=(256,)", "block=(128,)", False),
    ],
)
def test_only_the_code_of_a_familys_python_counts(folder, old, new, same):
    before = digest(folder)
    edit(folder / "family.py", old, new)
    assert (digest(folder) == before) == same


@pytest.mark.parametrize(
    "statement",
    [
        "import tiling",
        "from tiling.sizes import THREADS",
        "def later():\n    import tiling.sizes",
        "import importlib\ndef later():\n    importlib.import_module('tiling')",
        "from importlib.util import module_from_spec, spec_from_file_location\n"
        "sizes = module_from_spec(spec_from_file_location('sizes', HERE.parent / 'library/tiling/sizes.py'))",
    ],
)
def test_an_imported_module_of_the_users_counts(folder, statement):
    edit(folder / "family.py", "TOLERANCE", f"{ON_PATH}{statement}\nTOLERANCE")
    before, module = digest(folder), folder.parent / "library/tiling/sizes.py"
    edit(module, "256", "256  # A comment.")
    assert digest(folder) == before
    edit(module, "256", "64")
    assert digest(folder) != before


@pytest.mark.parametrize(
    ("origin", "counts"), [(None, False), ('{"url": "file:///x", "dir_info": {}}', True)]
)
def test_an_installed_package_counts_only_if_it_came_from_a_local_folder(folder, origin, counts):
    (metadata := folder.parent / "library" / "tiling-1.dist-info").mkdir()
    (metadata / "RECORD").write_text("tiling/__init__.py,,\ntiling/sizes.py,,\n")
    if origin:
        (metadata / "direct_url.json").write_text(origin)
    edit(folder / "family.py", "TOLERANCE", f"{ON_PATH}import tiling\nTOLERANCE")
    before = digest(folder)
    edit(folder.parent / "library/tiling/sizes.py", "256", "64")
    assert (digest(folder) != before) == counts


def test_a_sweep_times_again_after_an_edit_of_an_imported_module_and_not_after_a_comment(folder):
    edit(folder / "family.py", "TOLERANCE", f"{ON_PATH}import tiling\nTOLERANCE")
    first = sweep(folder)
    edit(folder / "transpose.c", "long top", "long /* The first row. */ top")
    assert sweep(folder).samples.equals(first.samples)
    edit(folder.parent / "library/tiling/sizes.py", "256", "64")
    assert not check_table(fit(first).table, folder / "transpose.toml", device="none").passed
    assert sweep(folder).run.variants[0].source_hash != first.run.variants[0].source_hash


def test_a_file_that_only_middling_sizes_use_counts(folder):
    shutil.copy(folder / "transpose.c", folder / "middle.c")
    edit(folder / "family.py", '("transpose.c" if', '("middle.c" if rows == 512 else "transpose.c" if')
    table = fit(sweep(folder)).table
    edit(folder / "middle.c", "long top", "int top")
    assert not check_table(table, folder / "transpose.toml", device="none").passed


def test_a_generated_kernels_cache_key_holds_the_familys_code_and_not_its_path(folder):
    def recipe(place):
        plan = Family(place / "family.py").plan({"rows": 4, "columns": 4}, {"tile": 0}, CPU)
        return Sources()(plan.kernels[0]).recipe

    edit(folder / "family.py", "import Array,", "import Array, Generated,")
    edit(folder / "family.py", "Kernel(source,", "Kernel(Generated('t.c', write),")
    edit(folder / "family.py", "def plan", "def write():\n    return 'int a;'\n\ndef plan")
    copy = shutil.copytree(folder, folder.parent / "copy")
    assert recipe(copy) == recipe(folder)
    edit(copy / "family.py", "int a;", "long a;")
    assert recipe(copy) != recipe(folder)


def test_a_shared_header_changes_a_built_in_hash_only_where_the_arch_compiles_it(tmp_path):
    headers = shutil.copytree(KERNELS, tmp_path / "kernels")
    space, table = load_space(SPACES / "qmatmul.toml"), load_table(MODELS / "qmatmul" / "sm_90.json")
    [variant] = [each for each in space.variants if each.name == table.variants[0].name]

    def source_hash():
        hasher = SourceHasher(space, family_of(space), recorded_target(table), Sources(headers))
        return hasher(variant, [("q4_K", 4096, 4096, 1)])

    before, header = source_hash(), Path(headers, "portability.h")
    header.write_text(f"// A comment.\n{header.read_text()}\n#if WAVE == 64\nint amd;\n#endif\n")
    assert source_hash() == before
    header.write_text(f"{header.read_text()}\n#if WAVE == 32\nint nvidia;\n#endif\n")
    assert source_hash() != before


def test_a_damaged_list_of_carried_hashes_is_refused_by_name(folder):
    (folder / "family.carried.json").write_text("<<<<<<< HEAD\n")
    with pytest.raises(AutotuneError, match=r"family\.carried\.json: cannot read it"):
        check_table(FIXTURES / "transpose.json", folder / "transpose.toml", device="none")


@pytest.mark.parametrize(
    ("kind", "arch", "recorded"),
    [
        ("cpu", "x86-64-v3", "b1b4946461ed971f"),
        ("cuda", "sm_90", "b6a2d1c6c6d2f596"),
        ("hip", "gfx1100", "82482e9335e4481a"),
    ],
)
def test_hashes_stay_as_users_files_record_them(tmp_path, kind, arch, recorded):
    """A change of the hashing must keep these among a hash's `earlier` ones."""
    folder = shutil.copytree(FIXTURES / "transpose", tmp_path / "transpose")
    # The header is part of the hashed code, so the kernel gets the one that these hashes were made with.
    shutil.copy(FIXTURES.parent / "portability-0.1.0.h", folder / "portability.h")
    space = load_space(folder / "transpose.toml")
    hasher = SourceHasher(space, family_of(space), Target(kind, arch))
    assert same_source(hasher(space.variants[1], [(60, 60)]), recorded)
