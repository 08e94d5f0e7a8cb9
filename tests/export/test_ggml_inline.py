"""Lines for ggml's own functions: compiled into a stand-in, they must run the measured winner."""

from itertools import product
from pathlib import Path
from random import Random

import pandas as pd
import pytest

from autotune import FitOptions, fit
from autotune.errors import AutotuneError
from autotune.export import export, rule_text
from autotune.export.decisions import If, Known
from autotune.export.ggml.statements import Writer
from autotune.expr import evaluate, parse
from autotune.expr.to_c import Scope
from autotune.table import INCUMBENT, Axis, Leaf, Split, Table, Variant
from tests.export.ggml_stand_in import patched, paths_taken
from tests.expr.generation import needs_compilers, run_program

REPORTS = Path(__file__).parents[2] / "results" / "amd-reports"
BATCHES = (1, 2, 4, 6, 8, 16, 32, 64, 128, 256, 512)
QUANTISED = {"mmvq": 8, "mmq": 512, "blas": 512}
# The operation, its types, and each path's largest batch.
KINDS = {
    "quantised": ("dense", ("q4_0", "q4_K"), QUANTISED),
    "float": ("dense", ("f16", "bf16"), {"mmvf": 8, "mmf": 16, "blas": 512}),
    "experts": ("experts", ("q4_0", "q4_K"), QUANTISED),
    "attention": ("attention", ("f16", "q4_0"), {"vec": 8, "tile": 512, "mma": 512}),
    "vulkan": ("vulkan", ("q4_0", "q4_K"), {"dmmv": 512, "mmvq": 512}),
}


def thresholds(rows, **options):
    return fit(pd.DataFrame(rows), FitOptions(form="thresholds", effort=0.1, **options)).table


def made_up(kind, arch, by_size):
    """A table fitted to made-up times, in which `stock` is the stand-in's own rule, and the winners."""
    operation, types, limits = KINDS[kind]
    problems, rows, winners = list(product([arch], types, (64, 128), BATCHES)), [], {}
    for problem, stock in zip(problems, paths_taken({}, operation, problems), strict=True):
        _, type, m, n = problem
        first, second = (4, 8) if kind == "float" else (2, 32) if type == types[0] else (4, 64)
        first, second = (1, 16) if by_size and m == 64 else (first, second)
        winners[problem] = list(limits)[min((n > first) + (n > second), len(limits) - 1)]
        times = {name: 20 + at for at, name in enumerate(limits) if n <= limits[name]} | {
            winners[problem]: 10
        }
        axes = {"arch": arch, "type": type, "head_size" if kind == "attention" else "m": m, "n": n}
        axes |= {"experts": 8} if kind == "experts" else {}
        rows += [{**axes, "variant": v, "time_us": t} for v, t in (times | {"stock": times[stock]}).items()]
    return thresholds(rows, incumbent="stock", guard=0.05), winners


@needs_compilers
@pytest.mark.parametrize(
    ("kind", "arch", "by_size"),
    [
        ("quantised", "sm_90", False),
        ("quantised", "gfx908", True),
        ("float", "sm_90", True),
        ("experts", "gfx908", False),
        ("experts", "sm_90", True),
        ("attention", "sm_90", True),
        ("vulkan", "vulkan-radeon", True),
    ],
)
def test_the_patched_dispatch_runs_the_winner_and_leaves_the_rest_alone(kind, arch, by_size):
    table, winners = made_up(kind, arch, by_size)
    others = [(arch, "q8_0", m, n) for _, _, m, n in winners]
    others += [("sm_86", *problem[1:]) for problem in winners if kind != "vulkan"]
    others += [(arch, "f16", 576, n) for n in BATCHES if kind == "attention"]
    operation = KINDS[kind][0]

    found = paths_taken(patched(table), operation, [*winners, *others])

    assert found == [*winners.values(), *paths_taken({}, operation, others)]


@needs_compilers
def test_a_rule_against_stock_is_one_comparison_a_type_which_also_shares():
    table, _ = made_up("quantised", "gfx908", by_size=False)
    text = export(table, "ggml-inline", also={"gfx90a": "gfx908"})
    returns = [line.strip() for line in text.splitlines() if "return" in line]
    assert sorted(returns) == sorted(f"return ne11 <= {each};" for each in (2, 4, 32, 64))
    assert "if (GGML_CUDA_CC_IS_CDNA1(cc) || GGML_CUDA_CC_IS_CDNA2(cc)) {" in text
    assert "// tuned on gfx908; not measured on gfx90a" in text
    assert export(table, "ggml", also={"gfx90a": "gfx908"}).count("if (cc == ") == 1


@needs_compilers
def test_an_attention_rule_is_a_flat_list_of_conditions():
    lines = export(made_up("attention", "sm_90", by_size=True)[0], "ggml-inline").splitlines()
    returns = [line for line in lines if "return" in line]
    assert returns and max(len(line) - len(line.lstrip()) for line in returns) <= 20


@needs_compilers
def test_flat_conditions_choose_as_the_nested_ones_do():
    random, kinds = Random(0), {"m": "int", "n": "int"}

    def grown(depth):
        if not depth or random.random() < 0.2:
            return random.choice([None, None, "1", "2"])
        return If(
            parse(f"{random.choice('mnn')} <= {random.randrange(6)}"), grown(depth - 1), grown(depth - 1)
        )

    def followed(decision, **sizes):
        while isinstance(decision, If):
            decision = decision.yes if evaluate(decision.test, sizes) else decision.no
        return decision or "0"

    known, writer = Known(kinds), Writer(Scope(kinds, {"m": "m", "n": "n"}, "helper_", None), {})
    decisions = [grown(4) for _ in range(60)]
    bodies = [writer.statements(known.mapped(each, lambda result, _: result), known) for each in decisions]
    functions = ",".join("[](int m, int n) {\n" + "\n".join(body) + "\nreturn 0; }" for body in bodies)
    source = f"#include <cstdio>\nint (*all[])(int, int) = {{{functions}}};\n"
    source += (
        'int main() { for (auto f : all) for (int i = 0; i < 49; i++) printf("%d\\n", f(i / 7, i % 7)); }'
    )
    expected = [followed(each, m=m, n=n) for each in decisions for m, n in product(range(7), repeat=2)]
    assert run_program(source, "c++", "-Wno-unused-parameter") == expected


def by_hand(root, *variants, incumbent=None, types=("q4_0",), low=1):
    axes = (Axis("type", "category", values=types), Axis("m", "int", 64, 128), Axis("n", "int", low, 512))
    listed = tuple(each if isinstance(each, Variant) else Variant(each) for each in variants)
    overall = tuple(each.name for each in listed)
    return Table("paths", "sm_90", axes, listed, root, overall, incumbent=incumbent and parse(incumbent))


def test_a_function_whose_path_was_not_compared_is_left_alone():
    def split(first, second):
        return Split("n", 64, Leaf((first,)), Leaf((second,)))

    assert list(patched(by_hand(split("mmq", "blas"), "mmq", "blas"))) == ["ggml-cuda/mmq.cu"]
    assert list(patched(by_hand(split("mmq", "blas"), "mmvq", "mmq", "blas", low=32))) == ["ggml-cuda/mmq.cu"]
    assert list(patched(by_hand(Leaf(("mmq",)), "mmvq", "mmq"))) == ["ggml-cuda/mmvq.cu"]


@needs_compilers
def test_every_ggml_export_steers_away_from_the_incumbents_broken_kernel():
    table = by_hand(
        Leaf((INCUMBENT, "mmvf", "blas")),
        Variant("mmvf", parse("n <= 8")),
        Variant("mmf", parse("False")),
        "blas",
        incumbent='"mmvf" if n <= 2 else "mmf" if n <= 16 else "blas"',
        types=("f16",),
    )
    found = paths_taken(patched(table), "dense", [("sm_90", "f16", 64, n) for n in (1, 4, 8, 16, 32)])
    assert found == ["mmvf", "mmvf", "mmvf", "blas", "blas"]

    function = export(table, "ggml")
    assert "return GGML_TUNED_PATHS_MMVF;" in function
    assert "return n <= 16 ? GGML_TUNED_PATHS_BLAS : GGML_TUNED_PATHS_DEFAULT;" in function
    assert "before its should_use_mmvf test" in function and "ggml_cuda_mul_mat_vec_f(" in function
    assert "mmf is never used" in rule_text(table)


def test_a_table_that_keeps_the_existing_rule_changes_no_file():
    table = by_hand(Leaf((INCUMBENT,)), "mmvq", "mmq", "blas", incumbent='"mmvq" if n <= 8 else "mmq"')
    assert patched(table) == {}
    assert "nothing to change" in export(table, "ggml-inline")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "not one of ggml's paths"),
        ({"into": "should_use_mmqq", "returns": {"new": "true", "old": "false"}}, "Did you mean"),
        ({"into": "should_use_mmq"}, "--into needs what to return"),
        ({"returns": {"new": "true"}}, "--returns needs --into"),
    ],
)
def test_a_variant_that_is_no_path_needs_a_function_and_a_value(options, message):
    with pytest.raises(AutotuneError, match=message):
        export(by_hand(Leaf(("new",)), "new", "old"), "ggml-inline", **options)


def cases(text):
    """What each type's case returns."""
    found, labels = {}, []
    for line in map(str.strip, text.splitlines()):
        if line.startswith("case GGML_TYPE_"):
            labels.append(line[15:-1])
        elif line.startswith("return"):
            found, labels = found | dict.fromkeys(labels, line[7:-1]), []
    return found


def test_the_amd_reports_give_the_tables_that_upstream_wrote():
    def fitted(name, incumbent=None, **options):
        rows = pd.read_csv(REPORTS / name)
        return thresholds(rows, incumbent=incumbent, **options)

    mfma = fitted("gfx908-mfma.csv", "previous", min_gain=0.1)
    text = export(mfma, "ggml-inline", into="should_use_mmq", returns={"mfma": "true", "previous": "false"})
    limits = {"Q4_K": "ne11 <= 256", "Q6_K": "ne11 <= 128", "Q8_0": "ne11 <= 128"}
    assert cases(text) == {"Q4_0": "true", "Q5_0": "true", **limits}

    found = cases(export(fitted("gfx908-mmvq-mmq.csv"), "ggml-inline"))
    assert (found["Q4_0"], found["IQ1_S"]) == ("ne11 <= 7", "ne11 <= 5")

    text = export(fitted("gfx1151-wave-types.csv", "wave32"), "ggml", returns={"wave64": "true"})
    assert cases(text) == dict.fromkeys(("IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ3_S", "IQ3_XXS"), "true")
