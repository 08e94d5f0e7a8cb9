"""The edits of the shipped ggml spaces. Set GGML_SOURCE to a checkout to try their patterns on it too."""

import os
from pathlib import Path

import pytest

from autotune.source.candidates import changes_for
from autotune.source.checkout import Checkout
from autotune.source.edits import Templates, apply_edits, rendered
from autotune.source.holdout import divide
from autotune.source.rows import TableOfRows
from autotune.source.schema import read_source
from autotune.space.catalogue import arch_facts
from autotune.space.loading import built_in_spaces, load_space

SPACES = [each for each in map(load_space, built_in_spaces()) if each.source]
ARCHS = ["sm_90", "sm_120", "gfx906", "gfx942", "gfx1151"]
each_space = pytest.mark.parametrize("space", SPACES, ids=lambda each: each.name)


@each_space
def test_no_held_out_shape_is_swept(space):
    problems = divide(space, arch_facts("sm_90"), None, {})
    assert problems.held_out and not problems.reduced


@pytest.mark.parametrize(
    ("arch", "host", "device"),
    [
        ("sm_90", "compiled_arch(cc) == GGML_CUDA_CC_HOPPER", "__CUDA_ARCH__ == GGML_CUDA_CC_HOPPER"),
        ("gfx906", "cc == GGML_CUDA_CC_OFFSET_AMD + 0x906", "defined(__gfx906__)"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("name", ["ggml-matmul-tables", "ggml-attention-tables"])
def test_tuned_rows_apply_to_the_measured_arch_alone(name, arch, host, device):
    section = read_source(space := load_space(name))
    templates = Templates(space.path, section.prelude, arch, "A card */")
    for table in section.tables:
        edits = rendered(table.edits, templates, rows=[])
        text = "".join(each.before or each.after or each.replace or each.create for each in edits)
        assert host in text and device in text and "*/" not in text


@each_space
@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.skipif("GGML_SOURCE" not in os.environ, reason="GGML_SOURCE names no checkout of ggml")
def test_the_edits_fit_a_checkout(space, arch, tmp_path):
    checkout, section = Checkout(Path(os.environ["GGML_SOURCE"]), tmp_path), read_source(space)
    templates, facts = Templates(space.path, section.prelude, arch, "A card"), arch_facts(arch)
    changes, reached = apply_edits(checkout, rendered(section.force, templates)), {}
    tables = [TableOfRows(each, space, facts, checkout, templates) for each in section.tables]
    for problem in divide(space, facts, None, {}).swept if tables else ():
        [row] = [row for table in tables if (row := table.reached_by(problem))]
        reached.setdefault(row.table, set()).add(row)
    for table in tables:
        if rows := list(reached.get(table.spec.name, ())):
            changes |= changes_for([table], table.candidates(rows)[0])
    assert changes
