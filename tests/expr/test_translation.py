import itertools
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from autotune.expr import compile_expr, evaluate, fold, parse
from autotune.expr.to_c import Scope, definitions, to_c
from autotune.expr.to_python import FUNCTIONS, ToPython
from autotune.learn.data.columns import evaluate_columns
from tests.expr.generation import EDGES, FLOATS, LANGUAGES, Expressions, needs_compilers, run_program

KINDS = {"a": "int", "b": "int", "x": "float"}


def scope(**bounds):
    return Scope(KINDS, {name: name for name in KINDS}, "e_", lambda _, value: value, bounds=bounds)


def in_c(exprs, rows, bounds, language, *, builtins=True):
    codes = [to_c(each, scope(**bounds)) for each in exprs]
    prints = "\n".join(
        f'printf("%a\\n", {code.text});'
        if code.is_float
        else f'printf("%lld\\n", (long long) ({code.text}));'
        for code in codes
    )
    source = "\n".join(
        [
            *(f"#include <{each}.h>" for each in ("inttypes", "stdbool", "stdio")),
            *definitions(prints, "e_"),
            "int main(void) { int64_t a, b; double x;",
            f'while (scanf("%" SCNd64 " %" SCNd64 " %lf", &a, &b, &x) == 3) {{ {prints} }} return 0; }}',
        ]
    )
    source = source if builtins else source.replace("#ifdef __GNUC__", "#if 0")
    lines = run_program(source, language, stdin="\n".join(" ".join(map(str, row)) for row in rows))
    return [
        float.fromhex(line) if c.is_float else int(line) for c, line in zip(itertools.cycle(codes), lines)
    ]


@needs_compilers
@settings(max_examples=4, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
@pytest.mark.parametrize("bounded", [False, True])
def test_c_gives_the_values_that_python_does(bounded, random):
    draw = Expressions(random, ["a", "b"], ["x"])
    texts = [
        random.choice([draw.integer, draw.real, draw.condition])(random.randint(1, 4)) for _ in range(80)
    ]
    exprs = [fold(parse(text), {}) for text in texts]
    bounds = {name: tuple(sorted(random.sample(EDGES[:12], 2))) for name in "ab" if bounded}
    values = [
        [v for v in EDGES if name not in bounds or bounds[name][0] <= v <= bounds[name][1]] for name in "ab"
    ]
    rows = [(a, b, random.choice(FLOATS)) for a, b in itertools.product(*values)]

    found = in_c(exprs, rows, bounds, random.choice(list(LANGUAGES)))

    functions = [(text, compile_expr(parse(text), list(KINDS))) for text in texts]
    for (row, (text, function)), theirs in zip(itertools.product(rows, functions), found, strict=True):
        ours = function(row)
        assert ours == theirs or (math.isnan(ours) and math.isnan(theirs)), (text, row)


@settings(max_examples=20)
@given(st.randoms(use_true_random=True), st.booleans())
def test_generated_python_gives_the_same_values(random, inline):
    draw, python = (
        Expressions(random, ["a", "b"], ["x"]),
        ToPython(KINDS, {name: name for name in KINDS}, inline),
    )
    for _ in range(10):
        expr = parse(random.choice([draw.integer, draw.real, draw.condition])(3))
        theirs, ours = (
            eval(f"lambda a, b, x: {python.source(expr.tree)}", {**FUNCTIONS}),
            compile_expr(expr, list(KINDS)),
        )
        for row in ((a, b, random.choice(FLOATS)) for a, b in itertools.product(EDGES, EDGES)):
            assert ours(row) == theirs(*row) or (math.isnan(ours(row)) and math.isnan(theirs(*row))), (
                expr,
                row,
            )


@needs_compilers
@pytest.mark.parametrize("language", LANGUAGES)
def test_log2_is_rounded_down_to_a_sixteenth_on_both_sides_of_every_step(language):
    with localcontext(prec=60):
        steps = {int(2 ** (Decimal(each) / 16)) for each in range(63 * 16)}
        sizes = sorted({*EDGES, *(each + by for each in steps for by in (-1, 0, 1))})
        # The tiny term keeps a power of two from falling just short of its whole logarithm.
        sixteenths = [16 * Decimal(max(a, 1)).ln() / Decimal(2).ln() + Decimal("1e-40") for a in sizes]
    expected, expr = [int(each) / 16 for each in sixteenths], parse("log2(a)")
    in_python = eval(f"lambda a: {ToPython(KINDS, {'a': 'a'}).source(expr.tree)}", {**FUNCTIONS})
    assert [evaluate(expr, {"a": a}) for a in sizes] == expected
    assert [in_python(a) for a in sizes] == [in_python(a) for a in np.array(sizes)] == expected
    assert evaluate_columns(expr, {"a": np.array(sizes)}).tolist() == expected
    for builtins in (True, False):
        assert in_c([expr], [(a, 0, 0.0) for a in sizes], {}, language, builtins=builtins) == expected


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("a * b", "a * b"),
        ("a // 32 <= 4 or a % 256 == 0 and b > 8", "a / 32 <= 4 || (a % 256 == 0 && b > 8)"),
        ("not a < 5 and b >= 1", "a >= 5"),
        ("a / b", "(double) a / (double) b"),
    ],
)
def test_sizes_in_a_known_range_use_plain_operators(text, code):
    assert to_c(parse(text), scope(a=(1, 2**20), b=(1, 2**20))).text == code


def test_sizes_in_no_known_range_saturate_and_floor():
    assert to_c(parse("a * b // 2"), scope()).text == "e_floor_div(e_sat_mul(a, b), 2)"


@needs_compilers
@pytest.mark.parametrize("bounds", [{}, {"b": (1, 2**31 - 1)}])
def test_a_quotient_is_compared_without_dividing(bounds):
    limits = [0, 1, 44, 2**31 - 1]
    exprs = [parse(f"a // b <= {limit}") for limit in limits]
    assert not any("/" in (text := to_c(each, scope(**bounds)).text) or "floor_div" in text for each in exprs)
    divisors = [1, 3, 2**31 - 1] + ([] if bounds else [-3, 2**31, 2**62])
    sides = [((limit + 1) * b + step, b, 0.0) for limit in limits for b in divisors for step in (-1, 0, 1)]
    rows = [row for row in sides if abs(row[0]) < 2**63]
    expected = [a // b <= limit for a, b, _ in rows for limit in limits]
    assert in_c(exprs, rows, bounds, next(iter(LANGUAGES))) == expected
