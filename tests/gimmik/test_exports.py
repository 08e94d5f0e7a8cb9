"""The real GiMMiK follows an exported table."""

import json
import random
from dataclasses import replace

import gimmik
import numpy as np
import pytest

from autotune import AutotuneError, Lookup, load_table
from autotune.export import export
from autotune.expr import fold, parse
from autotune.shipped import MODELS
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.table import INCUMBENT, Axis, Leaf, Split, SubsetSplit, Table, Variant
from autotune.table.rule import ALWAYS, both
from tests.gimmik.cases import OPERATORS, SPACE, generator_of, name_of, options_for, problem_of, yielded

SMALL = [name for name, each in OPERATORS.items() if each.matrix.size < 4000]
THRESHOLDS = {"m": 30, "k": 25, "n": 600, "nnz": 300, "density": 0.3, "unique_abs": 15, "k_used": 20}
THRESHOLDS |= {"beta": 0, "aligned": 0, "single": 0, "paired": 0, "dense": 0, "sparse": 0}


def random_table(seed, arch="sm_90", **changes):
    chance, facts = random.Random(seed), arch_facts(arch)
    suited = [each for each in SPACE.variants if Conditions(SPACE, facts, {}).suits_arch(each)]
    names = [each.name for each in suited]

    def node(depth):
        if not depth:
            ranking = chance.sample(names[1:], len(names) - 1)
            for each in ("blas", INCUMBENT):
                ranking.insert(chance.randrange(8), each)
            return Leaf(tuple(ranking))
        feature = chance.choice(list(THRESHOLDS))
        return Split(feature, THRESHOLDS[feature], node(depth - 1), node(depth - 1))

    table = Table(
        space="gimmik",
        arch=arch,
        axes=tuple(
            Axis("m", "int", 8, 70) if each.name == "m" else Axis(each.name, each.kind) for each in SPACE.axes
        ),
        variants=tuple(Variant(each.name, each.requires) for each in suited),
        root=SubsetSplit("dtype", ("float32",), node(1), node(3)),
        overall=tuple(names),
        features=SPACE.features,
        incumbent=fold(SPACE.incumbent, facts),
        facts=facts,
    )
    return replace(table, **changes)


def problems(generator, count):
    chance = random.Random(0)
    for _ in range(count):
        aligned, n = chance.choice([(1, 512), (1, 1040), (1, 520), (1, 1026), (0, 513), (0, 1024)])
        dtype = chance.choice(["float64", "float64", "float32"])
        yield problem_of(chance.choice(SMALL), generator, dtype, chance.randrange(2), aligned, n)


def ranking(lookup, problem):
    choice = lookup.explain({name: problem[name] for name in SPACE.axis_names})
    return [name for name in choice.ranking if name not in choice.excluded]


def configured(problem, configuration, rendering=False):
    made = generator_of(problem, rendering)
    made._get_config = lambda key: configuration
    return made


def comparisons(condition):
    if "field" in condition:
        return [condition]
    [parts] = condition.values()
    return [test for part in (parts if isinstance(parts, list) else [parts]) for test in comparisons(part)]


@pytest.mark.parametrize(
    "table",
    [
        random_table(0),
        random_table(1, outside="incumbent"),
        random_table(2, "sm_100"),
        random_table(3, "sm_86"),
        random_table(4, incumbent=random_table(5)),
        load_table(MODELS / "gimmik" / "sm_90.json"),
    ],
    ids=["sm_90", "guarded", "sm_100", "unconfigured", "refitted", "shipped"],
)
def test_gimmik_loads_the_configuration_and_yields_the_best_kernel_first(table):
    configuration, lookup, firsts = json.loads(export(table, "gimmik")), Lookup(table), set()
    names = [each["variant"] for each in configuration["kernels"]]
    assert len(names) == len(set(names))
    assert all(
        len(test) == 2 for each in configuration["kernels"] for test in comparisons(each["conditions"])
    )
    for problem in problems("ptx", 30):
        ours = [name for name in ranking(lookup, problem) if name != "blas"]
        theirs = yielded(configured(problem, configuration), problem, table.arch)
        assert theirs[:1] == ours[:1]
        assert theirs == [name for name in ours if name in theirs]
        firsts.update(theirs[:1])
    assert len(firsts) >= 3


def test_a_type_on_which_every_kernel_failed_does_not_get_gimmiks_own_order():
    table, passed = random_table(0), "dtype == 'float64'"
    barred = [replace(e, requires=both(e.requires or ALWAYS, parse(passed))) for e in table.variants]
    configuration = json.loads(export(replace(table, variants=tuple(barred)), "gimmik"))
    for problem in problems("ptx", 10):
        offered = yielded(configured(problem, configuration), problem, table.arch)
        assert problem["dtype"] == "float64" or not offered


def test_a_configured_kernel_has_the_source_that_was_timed():
    problem, configuration = problem_of("tri-p2-M0", "ptx"), json.loads(export(random_table(0), "gimmik"))
    source, meta = next(configured(problem, configuration, True).kernels("float64", **options_for("sm_90")))
    stock = generator_of(problem, True).kernels("float64", **options_for("sm_90"))
    assert (source, meta) == next(each for each in stock if each[1]["variant"] == meta["variant"])


def imported_table(root, **changes):
    """As from a CSV: GiMMiK's bare names, no conditions and no element type."""
    names = ("blas", "bstream/x64", "cstream-v2/x128", "dmma-astream/v2/nn4-w1")
    axes = (Axis("m", "int"), Axis("k", "int"), Axis("density", "float"))
    return replace(Table("imported", "sm_90", axes, tuple(map(Variant, names)), root, names), **changes)


def test_a_table_of_imported_timings_keeps_to_what_gimmik_can_make():
    table = imported_table(Leaf(("dmma-astream/v2/nn4-w1", "cstream-v2/x128", "bstream/x64")))
    configuration = json.loads(export(table, "gimmik"))
    for change, first in [
        ({}, "dmma-astream/v2/nn4-w1"),
        ({"n": 520}, "cstream-v2/x128"),
        ({"aligned": 0}, "bstream/x64"),
        ({"dtype": "float32"}, "cstream-ksplit/preload-c/k2-c32-x64"),
    ]:
        problem = problem_of("quad-p2-M0", "ptx") | change
        assert yielded(configured(problem, configuration), problem, "sm_90")[0] == f"ptx/{first}"


@pytest.mark.parametrize(
    ("table", "format", "message"),
    [
        (random_table(0, "gfx90a"), "gimmik", "one NVIDIA card"),
        (imported_table(Leaf(("blas",))), "gimmik", "none of the PTX kernels"),
        (
            imported_table(
                Split("area", 9, Leaf(("blas",)), Leaf(("bstream/x64",))), features={"area": parse("m * k")}
            ),
            "gimmik",
            r"cannot say `m \* k <= 9`.*--no-derived",
        ),
        (imported_table(Leaf(("blas",)), axes=(Axis("p", "int"),)), "gimmik-python", "--ignore p"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_the_fix(table, format, message):
    with pytest.raises(AutotuneError, match=message):
        export(table, format)


@pytest.fixture(scope="module")
def exported():
    tables, module = {arch: random_table(0, arch) for arch in ("sm_90", "gfx90a", "x86-64-v3")}, {}
    exec(export(tables.values(), "gimmik-python"), module)
    return {arch: Lookup(each) for arch, each in tables.items()}, module


@pytest.mark.parametrize(
    ("arch", "generator"), [("sm_90", "ptx"), ("sm_90", "cuda"), ("gfx90a", "hip"), ("x86-64-v3", "c")]
)
def test_the_python_functions_follow_the_table(exported, arch, generator):
    (lookups, module), uses_blas = exported, set()
    for problem in problems(generator, 25):
        expected = ranking(lookups[arch], problem)
        given = generator_of(problem), problem["dtype"], arch
        got = [
            each and name_of(generator, each[1]) for each in module["ordered"](*given, **options_for(arch))
        ]
        assert [name or "blas" for name in got] == expected
        assert module["use_blas"](*given, **options_for(arch)) == (expected[0] == "blas")
        uses_blas.add(expected[0] == "blas")
    assert uses_blas == {True, False}


def test_without_a_table_the_order_is_gimmiks_without_repeats(exported):
    ordered, matrix = exported[1]["ordered"], OPERATORS["tri-p2-M0"].matrix
    for made, arch in [
        (gimmik.HIPMatMul(matrix, aligne=16), "gfx942"),
        (gimmik.OpenCLMatMul(matrix), "gfx90a"),
    ]:
        *kernels, last = ordered(made, np.float64, arch, n=1000, kname="mm")
        assert last is exported[1]["BLAS"]
        assert [each[0] for each in kernels] == list(dict(made.kernels(np.float64, kname="mm")))
    with pytest.raises(ValueError, match="pass n="):
        next(ordered(made, np.float64, "gfx90a"))


@pytest.mark.parametrize(("arch", "dtype"), [("sm_90", "float32"), ("sm_100", "float64")])
@pytest.mark.parametrize(
    ("beta", "empty_rows", "skipped"), [(1, [3], True), (1, [], False), (0.5, [3], False)]
)
def test_kernels_that_spoil_an_empty_row_are_skipped(exported, arch, dtype, beta, empty_rows, skipped):
    matrix = OPERATORS["hex-p2-M3"].matrix.copy()
    matrix[empty_rows] = 0
    made = gimmik.PTXMatMul(matrix, beta, 2, 512, 512, 512)
    made._render_kernel = lambda *_: object()
    own = {meta["variant"] for _, meta in made.kernels(dtype, **options_for(arch))}
    ours = {
        each[1]["variant"] for each in exported[1]["ordered"](made, dtype, arch, **options_for(arch)) if each
    }
    faulty = {name for name in own if "ksplit" in name and "preload-c" in name}
    assert faulty and ours == (own - faulty if skipped else own)
