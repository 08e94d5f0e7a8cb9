import itertools

import pytest

from autotune.expr import INT_MAX, INT_MIN, evaluate, parse
from autotune.learn.data.columns import evaluate_columns, to_columns

AXES = {"a": "int", "b": "int", "x": "float", "t": "category"}
INTEGERS = (INT_MIN, -7, -1, 0, 1, 3, 128, 2**40, INT_MAX)
ROWS = list(itertools.product(INTEGERS, INTEGERS, (-1.5, 0.0, 2.0), ("q4_0", "q4_K")))


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"a {operator} b"
            for operator in ("+", "-", "*", "/", "//", "%", "<", "<=", "==", "!=", ">", ">=")
        ),
        "-a",
        "abs(a)",
        "ceil_div(a, b)",
        "3 * log2(a) - log2(b) + log2(x > 0)",
        "min(a, b, 5) + max(a, 2)",
        "max(a, x)",
        "a / x",
        "(a > 0) + (b > 0) - (x > 0)",
        "not a > 0 or b > 0 and t == 'q4_K'",
        "t in ('q4_0', 'q8_0')",
        "t not in ()",
        "a in (1, 128)",
        "'long name' if a <= 3 else 'b'",
        "7",
    ],
)
def test_columns_mean_what_single_values_do(text):
    expr = parse(text)
    expected = [evaluate(expr, dict(zip(AXES, row, strict=True))) for row in ROWS]
    assert evaluate_columns(expr, to_columns(AXES, ROWS)).tolist() == expected
