"""Toolchain rules, from a space file and installed headers to the sweep and the exported header."""

import os
import shutil
import subprocess

import pytest

from autotune.errors import AutotuneError
from autotune.expr import Version
from autotune.runners.protocol import Runner, Sample, Setup
from autotune.space.catalogue import arch_facts
from autotune.space.loading import load_space
from autotune.space.toolchain import probe

SPACE = """
name = "attention"
runner = { family = "none.py" }
axes.n = { kind = "int", values = [1, 8, 64, 512] }

[toolchain.rocwmma]
header = "rocwmma/rocwmma-version.hpp"
macros = ["ROCWMMA_VERSION_MAJOR", "ROCWMMA_VERSION_MINOR", "ROCWMMA_VERSION_PATCH"]
include = ["include"]

[[variants]]
name = "rocwmma"
requires = '''
not (arch.family == "cdna" and toolchain.rocwmma == "2.0.0")
and not (arch.generation == "rdna4" and toolchain.rocwmma < "2.0.0")
'''

[[variants]]
name = "tile"

[[variants]]
name = "vector"
"""
# Whether rocWMMA attention may run, by arch and version. None is a version that cannot be read.
ALLOWED = {
    "gfx942": {"1.7.0": True, "2.0.0": False, "2.0.1": True, "2.1.0": True, None: False},
    "gfx1201": {"1.7.0": False, "2.0.0": True, "2.1.0": True, None: False},
    "gfx1100": {"1.7.0": True, "2.0.0": True, None: True},
}


@pytest.fixture(autouse=True)
def no_installed_toolchains(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    monkeypatch.delenv("CPATH", raising=False)


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def install(folder, version):
    """Without a version it is a plain clone, which lacks the generated header."""
    shutil.rmtree(folder / "rocwmma", ignore_errors=True)
    written(folder / "rocwmma" / "rocwmma.hpp", "")
    if version:
        parts = zip(("MAJOR", "MINOR", "PATCH"), version.split("."), strict=True)
        text = "".join(f"#define ROCWMMA_VERSION_{name}       {number}\n" for name, number in parts)
        written(folder / "rocwmma" / "rocwmma-version.hpp", text)


def version_of(tmp_path, name="rocwmma", space=SPACE, reported=None):
    return probe(load_space(written(tmp_path / "space.toml", space)), reported or {})[name].version


class Card(Runner):
    """A runner for an arch that is not here, with made-up times in which rocWMMA is fastest."""

    def __init__(self, arch):
        self.setup, self.compiled = Setup(arch, {"device": "test"}), set()

    def build(self, cells, deadline, on_progress):
        self.compiled |= {variant.name for _, variant in cells}

    def prepare(self, problem, variants, deadline):
        self.compiled |= {variant.name for variant in variants}
        return {}

    def sample(self, variant, deadline):
        return Sample({"rocwmma": 10.0, "tile": 20.0, "vector": 40.0}[variant.name])

    def source_hash(self, variant, problems):
        return variant.name


@pytest.fixture
def sweep(cli, monkeypatch, tmp_path):
    def run(arch, version):
        install(tmp_path / "include", version)
        card = Card(arch)
        monkeypatch.setattr("autotune.runners.kernel.open_runner", lambda space, device: card)
        done = cli("sweep", written(tmp_path / "space.toml", SPACE), "--out", tmp_path / "r.sqlite")
        assert done.status == 0, done.err
        return card.compiled, done.err

    return run


@pytest.mark.parametrize(("arch", "version"), [(arch, each) for arch in ALLOWED for each in ALLOWED[arch]])
def test_a_sweep_never_compiles_rocwmma_attention_where_it_is_broken(sweep, arch, version):
    compiled, messages = sweep(arch, version)
    assert compiled == {"tile", "vector", *["rocwmma"] * ALLOWED[arch][version]}
    assert ("toolchain.rocwmma is unknown" in messages) == (version is None and arch != "gfx1100")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("arch", ALLOWED)
def test_the_exported_header_follows_the_version_of_the_users_build(sweep, cli, tmp_path, arch):
    sweep(arch, "2.1.0")
    assert cli("fit", tmp_path / "r.sqlite", "--out", tmp_path / "t.json").status == 0
    assert cli("export", tmp_path / "t.json", "--format", "c", "--out", tmp_path / "attention.h").status == 0
    program = f"""
        #include <stdio.h>
        #if __has_include(<rocwmma/rocwmma-version.hpp>)
        #include <rocwmma/rocwmma-version.hpp>
        #endif
        #include "attention.h"
        int main(void) {{
        #if ATTENTION_{arch.upper()}_HAS_ROCWMMA
            puts("compiled");
        #endif
            puts(attention_variant_name(attention_select(attention_arch_from_name("{arch}"), 64, NULL)));
        }}
    """
    written(tmp_path / "main.c", program)
    for version, allowed in ALLOWED[arch].items():
        install(tmp_path / "include", version)
        subprocess.run(["cc", "-Wall", "-Wundef", "-Werror", "-Iinclude", "main.c"], cwd=tmp_path, check=True)
        printed = subprocess.check_output([tmp_path / "a.out"], text=True).split()
        assert printed == (["compiled", "rocwmma"] if allowed else ["tile"]), version


MINOR_AND_PATCH = "#define ROCWMMA_VERSION_MINOR 1\n#define ROCWMMA_VERSION_PATCH 0\n"


@pytest.mark.parametrize(
    ("major", "expected"),
    [
        ("\ufeff  #  define\tROCWMMA_VERSION_MAJOR (2u) // was 1\r\n", 2),
        ("#define ROCWMMA_VERSION_MAJOR \\\n 0x10 /* a\n#define ROCWMMA_VERSION_MAJOR 1\n */\n", 16),
        ("#define ALL 30201\n#define ROCWMMA_VERSION_MAJOR (ALL / 10000)\n", 3),
        ("#if 0\n#define ROCWMMA_VERSION_MAJOR 1\n#else\n#define ROCWMMA_VERSION_MAJOR 010\n#endif\n", 8),
        (
            "#ifdef OLD\n#define ROCWMMA_VERSION_MAJOR 1\n#else\n#define ROCWMMA_VERSION_MAJOR 2\n#endif\n",
            None,
        ),
        ("#define ROCWMMA_VERSION_MAJOR @rocwmma_VERSION_MAJOR@\n", None),
        ("#define ROCWMMA_VERSION_MAJOR\n", None),
        ('#define ROCWMMA_VERSION_MAJOR "2"\n', None),
        ("#define ROCWMMA_VERSION_MAJOR -1\n", None),
        ("#define ROCWMMA_VERSION_MAJOR ROCWMMA_VERSION_MAJOR\n", None),
        ("// #define ROCWMMA_VERSION_MAJOR 2\n", None),
    ],
)
def test_a_header_gives_its_version_or_unknown_and_never_a_guess(tmp_path, major, expected):
    written(tmp_path / "include" / "rocwmma" / "rocwmma-version.hpp", major + MINOR_AND_PATCH)
    assert version_of(tmp_path) == (expected and Version(expected, 1, 0))


def test_the_first_copy_on_the_include_path_decides_even_if_it_has_no_version(tmp_path, monkeypatch):
    install(tmp_path / "rocm" / "include", "1.7.0")
    assert version_of(tmp_path) == Version(1, 7)
    install(tmp_path / "mine", "2.0.0")
    monkeypatch.setenv("CPATH", f"{os.pathsep}{tmp_path / 'mine'}")
    assert version_of(tmp_path) == Version(2)
    install(tmp_path / "include", None)
    assert version_of(tmp_path) is None


@pytest.mark.parametrize(
    ("tool", "header", "text", "expected"),
    [
        ("cuda", "cuda/include/cuda.h", "#define CUDA_VERSION 12080\n", Version(12, 8)),
        (
            "rocm",
            "rocm/include/rocm-core/rocm_version.h",
            "#define ROCM_VERSION_MAJOR 6\n#define ROCM_VERSION_MINOR 4\n#define ROCM_VERSION_PATCH 1\n",
            Version(6, 4, 1),
        ),
    ],
)
def test_rocm_and_cuda_come_from_the_device_or_else_from_headers(tmp_path, tool, header, text, expected):
    space = SPACE + f"requires = 'toolchain.{tool} >= \"6\"'\n"
    written(tmp_path / header, text)
    assert version_of(tmp_path, tool, space) == expected
    assert version_of(tmp_path, tool, space, {tool: "13.1"}) == Version(13, 1)
    assert version_of(tmp_path, tool, space, {tool: None}) is None


def test_an_unknown_version_is_reported_with_the_folders_searched(tmp_path, caplog):
    space = load_space(written(tmp_path / "space.toml", SPACE.replace("rocwmma/", "absent/")))
    probe(space, {}, arch_facts("gfx90a"))
    assert str(tmp_path / "rocm" / "include") in caplog.text and "CPATH" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("header =", "haeder =", "toolchain.rocwmma.haeder: unknown key. Did you mean 'header'"),
        ('"rocwmma/rocwmma-version.hpp"', '"<rocwmma/v.hpp>"', "toolchain.rocwmma.header: should be a path"),
        (
            '"ROCWMMA_VERSION_MINOR"',
            '"A); exit(1"',
            r"toolchain.rocwmma.macros\[2\]: should be a macro's name",
        ),
        ('"ROCWMMA_VERSION_MINOR"', '"A", "B"', "toolchain.rocwmma.macros: .*at most 3"),
        ("toolchain.rocwmma ==", "toolchain.rocwma ==", "Did you mean 'toolchain.rocwmma'"),
    ],
)
def test_a_mistake_in_a_rule_is_named(tmp_path, old, new, words):
    with pytest.raises(AutotuneError, match=words):
        load_space(written(tmp_path / "space.toml", SPACE.replace(old, new)))
