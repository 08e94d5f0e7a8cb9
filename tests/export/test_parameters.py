"""The chosen variant's parameters, in `select` and in the Python, C and vLLM exports."""

import json
import random
from dataclasses import replace

import pytest

from autotune.errors import AutotuneError
from autotune.export import export
from autotune.expr import parse
from autotune.table import Axis, Leaf, Lookup, Split, Table, Variant, save_table
from tests.expr.generation import LANGUAGES, needs_compilers, run_program
from tests.table.generation import problems_near_thresholds, random_table

PARAMS = {
    f"c{i}": {"block_m": i, "block_n": 64, "BLOCK_K": 32, "group_m": 1, "num_warps": 4} for i in range(400)
}
LAYERS = [{"experts": 8, "n": 3584}, {"experts": 64, "n": 1408}]


def leaf(*first):
    return Leaf(tuple(dict.fromkeys((*first, *PARAMS))))


TABLE = Table(
    "moe",
    "sm_90",
    (Axis("experts", "int", 8, 64), Axis("tokens", "int", 1, 4096), Axis("n", "int", 1408, 3584)),
    tuple(
        Variant(name, parse("tokens <= 3") if name == "c7" else None, params=p) for name, p in PARAMS.items()
    ),
    Split("load", 10, leaf("c7", "c16"), Split("tokens", 1000, leaf("c64"), leaf("c128"))),
    tuple(PARAMS),
    features={"load": parse("tokens // experts")},
    provenance={"device": "NVIDIA H200 NVL", "layers": LAYERS, "fingerprint": {"triton": "3.6.0+git1"}},
)


def module_of(tables, **options):
    exec(export(tables, "python", **options), module := {})
    return module


def test_an_export_of_hundreds_of_variants_holds_only_those_that_it_can_choose():
    module = module_of(TABLE)
    assert set(module["VARIANTS"]) == {"c0", "c7", "c16", "c64", "c128"}
    chosen = [module["config"]("sm_90", 8, tokens, 3584) for tokens in (1, 4, 88, 1001)]
    assert chosen == [PARAMS[each] for each in ("c7", "c16", "c64", "c128")]
    assert module["config"]("sm_90", 8, 1, 3584, available=()) is None
    assert all(len(export(TABLE, each)) < 8000 for each in ("python", "c", "ggml"))
    assert len(module_of(TABLE, keep="all")["VARIANTS"]) == 400
    with pytest.raises(AutotuneError, match="--keep must be all or chosen"):
        export(TABLE, "c", keep="some")


def test_solvers_that_callers_filter_are_all_kept():
    bare = tuple(Variant(each.name) for each in TABLE.variants)
    sparse = replace(TABLE, variants=bare, provenance={"problems": 1000, "samples": 3000})
    assert module_of(sparse)["select"]("sm_90", 8, 1, 3584, available={"c399"}) == "c399"


@pytest.mark.parametrize("seed", range(25))
def test_trimming_changes_no_choice(seed):
    table = random_table(generator := random.Random(seed), "gfx908")
    select, lookup = module_of(table, keep="chosen")["select"], Lookup(table)
    for row in problems_near_thresholds(generator, table):
        assert select("gfx908", *row) == lookup(*row)


def odd_tables():
    """Parameters of every kind, with names that C cannot take, and one that differs between the archs."""
    params = {"tile-m": 16, "int": True, "scale": 0.5, "note": 'a "b" */'}
    variants = (Variant("a", params=params), Variant("b", parse("tokens > 9"), params={"scale": 2}))
    first = replace(TABLE, variants=variants, root=Leaf(("b", "a")), overall=("a",))
    other = (Variant("a", params=params | {"tile-m": 32}), variants[1])
    return [first, replace(first, arch="gfx942", variants=other)]


def test_the_python_module_gives_each_arch_its_own_parameters_as_a_copy():
    config = module_of(odd_tables())["config"]
    config("sm_90", 8, 1, 1).clear()
    assert [config(arch, 8, 1, 1)["tile-m"] for arch in ("sm_90", "gfx942:xnack-")] == [16, 32]


@needs_compilers
@pytest.mark.parametrize("language", LANGUAGES)
def test_the_c_header_gives_the_parameters_as_a_struct(language):
    main = """
    #include <stdio.h>
    static void show(const struct moe_parameters *p) {
        printf("%d %d %g %s\\n", (int) p->tile_m, p->int_, p->scale, p->note ? p->note : "-");
    }
    int main(void) {
        const bool none[MOE_VARIANT_COUNT] = {false};
        show(moe_config(MOE_ARCH_SM_90, 8, 1, 1, NULL));
        show(moe_config(MOE_ARCH_GFX942, 8, 1, 1, NULL));
        show(moe_config(MOE_ARCH_SM_90, 8, 10, 1, NULL));
        return moe_config(MOE_ARCH_SM_90, 8, 1, 1, none) != NULL;
    }"""
    found = run_program(export(odd_tables(), "c") + main, language)
    assert found == ['16 1 0.5 a "b" */', '32 1 0.5 a "b" */', "0 0 2 -"]


def test_select_gives_the_parameters(cli, tmp_path):
    save_table(TABLE, path := tmp_path / "t.json")
    problem = ("experts=8", "tokens=100", "n=3584")
    assert json.loads(cli("select", path, *problem, "--json").out)["params"] == PARAMS["c64"]
    text = cli("select", path, *problem).out
    assert "block_m=64 block_n=64" in text and len(text) < 600


def test_vllms_nearest_count_lookup_reproduces_the_tree(tmp_path):
    export(TABLE, "vllm", out=tmp_path)
    assert len(list(tmp_path.rglob("*.json"))) == 4
    for experts, n in (layer.values() for layer in LAYERS):
        name = f"E={experts},N={n},device_name=NVIDIA_H200.json"
        text = (tmp_path / name).read_text()
        assert (tmp_path / "configs" / "triton_3_6_0" / name).read_text() == text
        keyed, lookup = {int(key): each for key, each in json.loads(text).items()}, Lookup(TABLE)
        assert list(keyed[1]) == ["BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M", "num_warps"]
        for tokens in (*range(1, 1200), 10**6):
            nearest = sorted(keyed, key=lambda key, at=tokens: abs(key - at))[0]
            assert f"c{keyed[nearest]['BLOCK_SIZE_M']}" == lookup(experts, tokens, n)


def test_the_flags_name_an_unmeasured_layers_files(cli, tmp_path):
    save_table(TABLE, path := tmp_path / "t.json")
    flags = [
        "--layer",
        "experts=16,n=2048",
        "--dtype",
        "fp8",
        "--block-shape",
        "128,128",
        "--device",
        "AMD MI300X",
    ]
    assert cli("export", path, "--format", "vllm", *flags, "--out", tmp_path / "out").status == 0
    stem = "E=16,N=2048,device_name=AMD_MI300X,dtype=fp8_w8a8,block_shape="
    assert {each.relative_to(tmp_path / "out").as_posix() for each in tmp_path.glob("out/**/*.json")} == {
        f"{stem}[128,128].json",
        f"configs/triton_3_6_0/{stem}[128, 128].json",
    }


def test_a_fit_records_the_layers_that_get_a_file(cli, tmp_path):
    rows = [
        f"{e},{n},{t},{b},{1 + abs(b - t)}"
        for e, n in ((8, 64), (16, 32))
        for t in (16, 64)
        for b in (16, 64)
    ]
    (tmp_path / "r.csv").write_text("\n".join(["E,N,M,BLOCK_SIZE_M,time_us", *rows]))
    table = tmp_path / "t.json"
    assert (
        cli("fit", tmp_path / "r.csv", "--arch", "sm_90", "--params", "BLOCK_SIZE_M", "--out", table).status
        == 0
    )
    done = cli("export", table, "--format", "vllm")
    assert list(json.loads(done.out)) == [
        "E=8,N=64,device_name=sm_90.json",
        "E=16,N=32,device_name=sm_90.json",
    ]
    assert "--device" in done.err and "BLOCK_SIZE_N" in done.err


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"provenance": {}}, {}, "Add --layer experts=...,n=..."),
        ({}, {"layers": [{"experts": "x", "n": "1"}]}, "--layer experts=x"),
        ({}, {"axes": {"N": "width"}}, "no axis 'width'"),
        ({}, {"dtype": "../x"}, "not one of vLLM's types"),
        ({"variants": tuple(map(Variant, PARAMS))}, {}, "Fit with --params"),
        ({"features": {"load": parse("tokens % 16")}}, {}, "alternates"),
    ],
)
def test_what_vllm_cannot_read_is_refused_and_nothing_is_written(tmp_path, changes, options, message):
    table = replace(TABLE, **changes)
    if "features" in changes:
        table = replace(table, root=Split("load", 0, leaf("c1"), leaf("c2")))
    with pytest.raises(AutotuneError, match=message):
        export(table, "vllm", out=tmp_path, **options)
    assert not list(tmp_path.iterdir())
