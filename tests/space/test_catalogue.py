import pytest

from autotune.expr import evaluate, kind_of, parse
from autotune.space.catalogue import arch_facts, instructions_of, listed_archs, vendor_of
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space

KIB, MIB = 1 << 10, 1 << 20


@pytest.mark.parametrize(
    ("arch", "family", "generation", "waves", "shared_bytes", "llc_bytes", "dot4", "matrix"),
    [
        ("gfx900", "gcn", "gcn5", (64,), 64 * KIB, 4 * MIB, False, "none"),
        ("gfx906", "gcn", "gcn5", (64,), 64 * KIB, 4 * MIB, True, "none"),
        ("gfx908", "cdna", "cdna1", (64,), 64 * KIB, 8 * MIB, True, "mfma"),
        ("gfx90a", "cdna", "cdna2", (64,), 64 * KIB, 8 * MIB, True, "mfma"),
        ("gfx942", "cdna", "cdna3", (64,), 64 * KIB, 256 * MIB, True, "mfma"),
        ("gfx950", "cdna", "cdna4", (64,), 160 * KIB, 256 * MIB, True, "mfma"),
        ("gfx1010", "rdna", "rdna1", (32, 64), 64 * KIB, 4 * MIB, False, "none"),
        ("gfx1012", "rdna", "rdna1", (32, 64), 64 * KIB, 4 * MIB, True, "none"),
        ("gfx1103", "rdna", "rdna3", (32, 64), 64 * KIB, 2 * MIB, True, "wmma"),
        ("gfx1250", "rdna", "gfx12.5", (32,), 320 * KIB, 0, True, "wmma"),
        ("sm_60", "pascal", "pascal", (32,), 48 * KIB, 0, False, "none"),
        ("sm_61", "pascal", "pascal", (32,), 48 * KIB, 0, True, "none"),
        ("gfx1030", "rdna", "rdna2", (32, 64), 64 * KIB, 128 * MIB, True, "none"),
        ("gfx1100", "rdna", "rdna3", (32, 64), 64 * KIB, 96 * MIB, True, "wmma"),
        ("gfx1151", "rdna", "rdna3.5", (32, 64), 64 * KIB, 32 * MIB, True, "wmma"),
        ("gfx1201", "rdna", "rdna4", (32, 64), 64 * KIB, 64 * MIB, True, "wmma"),
        ("sm_75", "turing", "turing", (32,), 64 * KIB, 6 * MIB, True, "mma"),
        ("sm_90", "hopper", "hopper", (32,), 227 * KIB, 50 * MIB, True, "mma"),
        ("sm_120", "blackwell", "blackwell", (32,), 99 * KIB, 128 * MIB, True, "mma"),
    ],
)
def test_the_facts_are_the_vendors(arch, family, generation, waves, shared_bytes, llc_bytes, dot4, matrix):
    names = ("family", "generation", "wave_sizes", "wave_size", "shared_bytes", "llc_bytes", "dot4", "matrix")
    found = tuple(arch_facts(arch)[f"arch.{name}"] for name in names)
    assert found == (family, generation, waves, waves[0], shared_bytes, llc_bytes, dot4, matrix)


def test_every_arch_has_the_same_facts_of_the_same_kinds():
    archs = [*listed_archs(), "", "gfx1400", "sm_999", "vulkan-arc-a770"]
    assert (
        len({tuple(sorted((key, kind_of(each)) for key, each in arch_facts(a).items())) for a in archs}) == 1
    )


@pytest.mark.parametrize(
    ("condition", "archs"),
    [
        # Multi-block MFMA is on all four generations, under either name.
        ('"v_mfma_i32_4x4x4i8" in arch.instructions', "gfx908 gfx90a gfx942 gfx950"),
        ('"v_mfma_i32_4x4x4_16b_i8" in arch.instructions', "gfx908 gfx90a gfx942 gfx950"),
        ("16 in arch.matrix_blocks", "gfx908 gfx90a gfx942 gfx950"),
        ('"mfma_i32_16x16x16i8" in arch.instructions', "gfx908 gfx90a"),
        ('"16x16x32" in arch.matrix_int8_shapes', "gfx942 gfx950"),
        ('"16x16x32" in arch.matrix_f16_shapes', "gfx950 gfx1250 gfx1251"),
        ('arch.matrix == "mma" and "16x8x32" not in arch.matrix_int8_shapes', "sm_75"),
    ],
)
def test_conditions_read_instructions_shapes_and_block_counts(condition, archs):
    assert [arch for arch in listed_archs() if evaluate(parse(condition), arch_facts(arch))] == archs.split()


def test_shapes_and_block_counts_agree_with_the_names():
    for each in {each for arch in listed_archs() for each in instructions_of(arch) if each.unit != "dot"}:
        shape = ("m{}n{}k{}" if each.unit == "mma" else "_{}x{}x{}").format(*each.shape)
        assert all(shape in name for name in each.names)
        assert (f"_{each.blocks}b_" in each.names[-1]) == (each.blocks > 1)


@pytest.mark.parametrize(("arch", "wave_size"), [("gfx941", 64), ("gfx1400", 32), ("sm_999", 32)])
def test_an_arch_that_is_not_listed_gets_the_variants_that_need_nothing_special(arch, wave_size):
    space, facts = load_space("qmatmul"), arch_facts(arch)
    names = [each.name for each in space.variants if Conditions(space, facts, {}).suits_arch(each)]
    assert {name.partition("_")[0] for name in names} - {"staged"} == {"matvec", "dot4", "blas"}
    assert not any(name.endswith("_w64") for name in names) and facts["arch.wave_size"] == wave_size


@pytest.mark.parametrize("arch", [*listed_archs(), "gfx941", "gfx1400", "sm_999", "aarch64"])
def test_qmatmuls_incumbent_is_admissible_on_every_arch(arch):
    space, facts = load_space("qmatmul"), arch_facts(arch)
    conditions, variants = Conditions(space, facts, {}), {each.name: each for each in space.variants}
    for n in (*range(1, 70), 128, 129, 257, 4096):
        problem = {"type": "q4_K", "m": 4096, "k": 4096, "n": n}
        row = [problem[name] for name in space.axis_names]
        assert conditions.admits(variants[evaluate(space.incumbent, facts | problem)], row), n


def test_vendors_are_told_by_the_name():
    archs = ("gfx942", "sm_90", "x86-64-v3", "vulkan-arc-a770", "mtl-m2")
    assert [vendor_of(each) for each in archs] == ["amd", "nvidia", "cpu", "other", "other"]
