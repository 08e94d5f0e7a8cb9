from pathlib import Path

import pytest

from autotune.errors import AutotuneError
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.loading import built_in_spaces, load_space
from autotune.space.workload import chosen_workload, declared_workload

FIXTURE = Path(__file__).parents[1] / "fixtures" / "space-v1.toml"
TEXT = FIXTURE.read_text()
H100, CPU = arch_facts("sm_90"), arch_facts("x86-64-v3")


def load(tmp_path, content):
    (path := tmp_path / "mine.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_space(path)


def test_format_1_opens_whole():
    space = load_space(FIXTURE)
    assert (space.name, space.group_by, space.timing.launch, space.timing.limit_s) == (
        "demo",
        ("m",),
        "plain",
        5,
    )
    assert [(axis.name, axis.kind, axis.step, axis.between) for axis in space.axes] == [
        ("type", "category", 1, False),
        ("m", "int", 16, False),
        ("n", "int", 1, True),
        ("density", "float", 1, False),
    ]
    assert {each.name: (dict(each.params), each.requires.text) for each in space.variants} == {
        "plain": ({}, "True"),
        "tile16_unroll1": ({"waves": 4, "tile": 16, "unroll": 1}, "arch.matrix_int8 and n >= 16"),
        "tile64_unroll1": ({"waves": 4, "tile": 64, "unroll": 1}, "arch.matrix_int8 and n >= 64"),
    }
    assert space.templates[1].search == {"waves": (2, 4, 8)}
    assert space.variants[0].returns == "PLAIN"
    assert space.incumbent.text == "'plain' if work < 1000 else 'tile16_unroll1'"


def test_workload_entries_are_crossed_weighted_and_summed():
    space = load_space(FIXTURE)
    assert declared_workload(space, CPU) == {("f16", 16, 1, 0.5): 3, ("q4_K", 16, 1, 0.5): 3}
    assert declared_workload(space, H100) == {
        ("f16", 16, 1, 0.5): 3 + 1,
        ("f16", 16, 32, 0.5): 1 / 32,
        ("q4_K", 16, 1, 0.5): 3,
        ("q4_K", 64, 1, 0.5): 1,
        ("q4_K", 64, 32, 0.5): 1 / 32,
    }


def test_set_replaces_an_axis_and_takes_text_in_any_case():
    workload = chosen_workload(load_space(FIXTURE), CPU, None, {"type": ["Q4_k"], "density": ["0.1", 1]})
    assert workload == {("q4_K", 16, 1, 0.1): 3, ("q4_K", 16, 1, 1.0): 3}


def test_requires_reads_parameters_and_the_arch():
    space = load_space(FIXTURE)

    def admitted(facts, n):
        conditions = Conditions(space, facts, {})
        return [each.name for each in space.variants if conditions.admits(each, ("f16", 16, n, 0.5))]

    assert admitted(H100, 16) == ["plain", "tile16_unroll1"]
    assert admitted(H100, 15) == admitted(CPU, 64) == admitted(arch_facts("sm_999"), 64) == ["plain"]


@pytest.mark.parametrize(
    "saved", [b"\xef\xbb\xbf" + TEXT.encode(), TEXT.replace("\n", "\r\n"), TEXT.rstrip()]
)
def test_an_editors_save_gives_the_same_space(tmp_path, saved):
    assert load(tmp_path, saved) == load(tmp_path, TEXT)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("group_by", "groupby", "groupby: unknown key. Did you mean 'group_by'?"),
        ("requires", "require", "variants[2].require: unknown key. Did you mean 'requires'?"),
        ('kind = "float"', 'knid = "float"', "axes.density.knid: unknown key. Did you mean 'kind'?"),
        (
            'kind = "float"',
            'kind = "real"',
            "axes.density.kind: should be 'int', 'float' or 'category', not 'real'",
        ),
        ("limit_s = 5", 'limit_s = "5"', "timing.limit_s: should be a valid number, not '5'"),
        ("n >= tile", "n => tile", "variants[2].requires: cannot parse `arch.matrix_int8 and n => tile`"),
        ("n >= tile", "n >= tiel", "unknown name 'tiel' (a string needs quotes). Did you mean 'tile'?"),
        ("n >= tile", "n", "`n` is an integer, where a condition is needed"),
        ("n >= tile", "type == 'q4_k'", "type is never 'q4_k'. Did you mean 'q4_K'?"),
        ("n >= tile", "arch.vendor == 'AMD'", "arch.vendor is never 'AMD'. Did you mean 'amd'?"),
        ("n >= tile", "__import__('os')", "there is no function '__import__'"),
        ("matrix_int8", "matrix_i8", "Did you mean 'arch.matrix_int8'?"),
        ("'plain' if", "'plane' if", "incumbent: there is no variant 'plane'. Did you mean 'plain'?"),
        ('work = "m * n"', 'n = "m * 2"', "features.n: the name 'n' is taken"),
        ("tile{tile}", "tile{tiles}", "variants[2].name: there is no parameter 'tiles'"),
        ("tile = [16, 64]", "tile = [16, 16]", "two variants are called 'tile16_unroll1'"),
        ("m = 64", "m = 65", "workload[2].cases[2]: m must be a multiple of 16, not 65"),
        ("m = 64", "m = 6.4", "m must be an integer, not 6.4"),
        ("m = 64", "mm = 64", "there is no axis 'mm'"),
        ("values = [0.5]", "values = []", "axes.density has no values"),
        ("format = 1", "format = 2", "Upgrade dispatch-autotune"),
        ('name = "demo"', 'name = "../demo"', "will name files"),
        ('name = "demo"', "name = \u201cdemo\u201d", "Use straight quotes"),
        ("format = 1", "format =\u00a01", "no-break space"),
        ("[timing]", "[timing", "not valid TOML"),
    ],
)
def test_a_mistake_is_reported_with_its_place(tmp_path, old, new, message):
    assert old in TEXT
    with pytest.raises(AutotuneError) as raised:
        load(tmp_path, TEXT.replace(old, new))
    assert str(raised.value).startswith(f"{tmp_path / 'mine.toml'}: ")
    assert message in str(raised.value)


def test_a_utf_16_file_is_named_as_such(tmp_path):
    with pytest.raises(AutotuneError, match="Save it as UTF-8"):
        load(tmp_path, TEXT.encode("utf-16"))


def test_a_space_that_is_too_large_is_refused_before_it_is_built(tmp_path):
    many = list(range(1, 2000))
    with pytest.raises(AutotuneError, match="at most 50,000 variants"):
        load(tmp_path, TEXT.replace("tile = [16, 64], unroll = [1]", f"tile = {many}, unroll = {many}"))
    with pytest.raises(AutotuneError, match="over the limit"):
        chosen_workload(load_space(FIXTURE), CPU, None, {"n": many, "density": many})
    wide = load(tmp_path, TEXT.replace("tile = [16, 64]", f"tile = {many[:500]}"))
    with pytest.raises(AutotuneError, match="20,000,000 cells"):
        chosen_workload(wide, CPU, None, {"n": many, "density": many[:25]})


@pytest.mark.parametrize("name", built_in_spaces())
def test_every_built_in_space_has_problems(name):
    assert declared_workload(load_space(name), H100)
