import shutil

import pytest

from autotune.doctor.findings import Checkup, Finding
from autotune.doctor.ragged import RaggedProblems
from autotune.errors import AutotuneError
from autotune.family import Target
from autotune.runners.kernel.options import family_of
from autotune.shipped import KERNELS, SPACES
from autotune.space import loading
from autotune.space.conditions import Conditions

TRANSPOSE = KERNELS.parent / "examples" / "transpose"
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@needs_compiler
def test_doctor_lists_every_kind_of_device_with_its_compiler_or_its_fix(cli):
    done = cli("doctor")
    sections = {each.partition(":")[0]: each for each in done.out.split("\n\n")[1:]}
    assert done.status == 0 and sections.keys() == {"cpu", "cuda", "hip"}
    assert "-O3" in sections["cpu"] and "problem" not in sections["cpu"]
    for text in sections.values():
        assert "compiler" in text and ("not usable" in text) <= ("problem" in text)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--device", "cpu"], "No C compiler"),
        (["--device", "tpu"], "Write cpu, cuda:N or hip:N"),
        (["--selftest", "--types", "q4_KM"], "Did you mean 'q4_K'"),
        (["--types", "q4_K"], "Add --selftest"),
        (["--selftest", "--space", "ggml-paths"], "no kernels to compile"),
        (["--selftest", "--space", str(TRANSPOSE / "transpose.toml"), "--types", "q4_K"], "Drop it"),
    ],
)
def test_a_mistake_or_a_named_device_that_cannot_be_used_gets_one_message(cli, monkeypatch, arguments, words):
    monkeypatch.setenv("CC", "no-such-compiler")
    done = cli("doctor", *arguments)
    assert done.status == 2 and words in done.err and not done.out


@needs_compiler
def test_the_selftest_passes_on_the_cpu(cli):
    done = cli("doctor", "--selftest", "--device", "cpu", "--types", "q4_0, Q6_K")
    assert done.status == 0 and "qmatmul on cpu, types q4_0 q6_K" in done.out
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in done.out.splitlines() if "  cpu_" in line}
    assert rows["cpu_matvec"] == rows["cpu_tiled"] == rows["cpu_blas"] == "ok 4 of 4 right"
    assert done.out.splitlines()[-1].startswith("PASSED")


@needs_compiler
def test_the_selftest_fails_on_a_wrong_kernel_and_says_where(cli, monkeypatch, tmp_path):
    shutil.copytree(KERNELS, tmp_path / "kernels")
    monkeypatch.setattr(loading, "SPACES", shutil.copytree(SPACES, tmp_path / "search_spaces"))
    decoder = tmp_path / "kernels" / "qmatmul" / "types" / "q4_0.h"
    decoder.write_text(decoder.read_text().replace("LOW_NIBBLES, 8)", "LOW_NIBBLES, 7)"))

    done = cli("doctor", "--selftest", "--device", "cpu", "--types", "q4_0,q6_K")
    assert done.status == 1 and done.out.splitlines()[-1].startswith("FAILED")
    assert "cpu_tiled fails for q4_0. The first is wrong at type=q4_0 m=35 k=2336 n=83" in done.out


@needs_compiler
@pytest.mark.parametrize("between", [False, True])
def test_the_selftest_finds_a_users_edge_fault_at_sizes_between_the_workloads(cli, tmp_path, between):
    folder = shutil.copytree(TRANSPOSE, tmp_path / "mine")
    space, source = folder / "transpose.toml", folder / "transpose.c"
    axis = f"values = [32, 64, 96], between = {str(between).lower()}"
    text = space.read_text().replace("values = [4, 60, 512, 1500]", axis)
    space.write_text(text + '[[variants]]\nname = "huge"\nrequires = "rows > 999"\n')
    source.write_text(source.read_text().replace("left < columns;", "left + width <= columns;"))

    done = cli("doctor", "--selftest", "--device", "cpu", "--space", str(space))
    assert done.status == between and "No problem of the workload admits huge." in done.out
    assert ("tile16 fails. The first is wrong at rows=35 columns=35" in done.out) == between
    assert "direct fails" not in done.out


@pytest.mark.parametrize(
    ("arch", "compute_units"), [("sm_90", 132), ("gfx942", 304), ("gfx1100", 96), ("gfx906", 60)]
)
def test_on_a_gpu_the_selftest_reaches_every_variant_type_and_fix_up(arch, compute_units):
    space, target = (
        loading.load_space("qmatmul"),
        Target("cuda" if "sm" in arch else "hip", arch, compute_units),
    )
    family, conditions = family_of(space), Conditions(space, target.facts, {})
    problems = RaggedProblems(space, family, conditions, compute_units)
    for variant in filter(conditions.suits_arch, space.variants):
        for type_name in space.axes[0].values:
            plans = [
                family.plan(space.problem(row), variant.params, target)
                for row in problems.of(variant, type_name)
            ]
            entries = {kernel.entry for plan in plans for kernel in plan.kernels}
            assert len(plans) == 2 and ("fix_up" in entries) == bool(variant.params.get("stream_k")), (
                variant.name
            )


def test_the_selftest_does_not_pass_on_the_cpu_in_place_of_an_attached_card(monkeypatch, tmp_path):
    machine = Checkup((Finding("cpu", None, {}), Finding("hip", None, {}, "No permission.")))
    monkeypatch.setattr("autotune.devices.hip.discovery._KFD", tmp_path / "kfd")
    assert machine.chosen().name == "cpu"
    (tmp_path / "kfd").touch()
    with pytest.raises(AutotuneError, match=r"hip: No permission.*--device cpu"):
        machine.chosen()
