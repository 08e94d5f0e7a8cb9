import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.errors import AutotuneError
from autotune.expr import INT_MAX, INT_MIN, Version, check, evaluate, fold, fold_versions, outcomes, parse
from tests.expr.generation import EDGES, FLOATS, Expressions

KINDS = {"n": "int", "x": "float", "type": "str", "arch.waves": "list", "toolchain.rocm": "version"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-7 // 2", -4),
        ("-7 % 2", 1),
        ("7 % -2", -1),
        ("ceil_div(7, 2)", 4),
        ("ceil_div(-7, 2)", -3),
        ("7 / 2", 3.5),
        ("7 // 0 + 7 % 0 + ceil_div(7, 0)", 0),
        ("7 / 0", 0.0),
        ("log2(1024)", 10.0),
        ("log2(3)", 1.5625),
        (f"log2(0) + log2(-8) + log2({INT_MIN})", 0.0),
        (f"log2({INT_MAX})", 62.9375),
        (f"{INT_MAX} + 1", INT_MAX),
        (f"{INT_MIN} - 1", INT_MIN),
        ("2097152 * 2097152 * 2097152", INT_MAX),
        ("-2097152 * 2097152 * 4194304", INT_MIN),
        (f"{INT_MIN} // -1", INT_MAX),
        (f"abs({INT_MIN})", INT_MAX),
        ("4294967296 * 4294967296", INT_MAX),
        ("max(1, 0.5)", 1.0),
        (f"{2**53 + 1} == {2.0**53}", True),
        ("1 < 2 < 2", False),
        ("'a' if 3 in [1, 3] else 'b'", "a"),
    ],
)
def test_values_follow_the_language(text, value):
    result = evaluate(parse(text), {})
    assert (result, type(result)) == (value, type(value))


def test_versions_compare_as_versions():
    assert evaluate(parse('toolchain.rocm > "6.9"'), {"toolchain.rocm": Version.parse("6.10")})
    assert evaluate(parse('toolchain.rocm in ["2"]'), {"toolchain.rocm": Version(2, 0, 0)})


@pytest.mark.parametrize("text", ['toolchain.rocm >= "6"', 'not toolchain.rocm == "6"'])
def test_a_condition_on_an_unknown_version_never_holds(text):
    assert fold_versions(parse(text), {}, {"rocm": None}).text == "False"


def test_an_unknown_version_does_not_matter_where_the_arch_decides():
    condition = parse('arch.family != "cdna" or toolchain.rocm >= "6"')
    assert fold_versions(condition, {"arch.family": "rdna"}, {}).text == "True"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("n <= 8 && n > 1", "Python syntax"),
        ("__import__('os')", "no function"),
        ("n.real", "not allowed"),
        ("2 ** n", "not allowed"),
        ("min(n)", "2 to 16"),
        (f"n < {2**63}", "64 bits"),
        ("n < 1e999", "finite"),
        ("-" * 70 + "n", "64 deep"),
        ("(" * 5000 + "n" + ")" * 5000, "cannot parse"),
        ("N <= 8", "Did you mean 'n'"),
        ("type == q4_K", "needs quotes"),
        ("type < 'q5'", "no order"),
        ("x // 2", "is a float"),
        ("log2(x)", "is a float"),
        ("n and n", "condition"),
        ("toolchain.rocm > 6", "quoted version"),
        ("toolchain.rocm > 'six'", "not a version"),
        ("n if n > 1 else 0.5", "Write 1.0"),
    ],
    ids=lambda each: each[:20],
)
def test_a_mistake_is_named(text, complaint):
    with pytest.raises(AutotuneError, match=f"^here: .*{complaint}"):
        check(parse(text, "here"), KINDS, where="here")


def test_outcomes_are_the_names_that_an_incumbent_can_give():
    assert outcomes(parse('"a" if type == "t" else "b" if n > 1 else "c"')) == {"a", "b", "c"}


@given(st.randoms(use_true_random=True))
def test_folding_and_printing_keep_the_value(random):
    draw = Expressions(random, ["a", "b"], ["x"], {"type": ["p", "q"]})
    expr = parse(random.choice([draw.integer, draw.condition])(4))
    values = {"a": random.choice(EDGES), "b": random.choice(EDGES), "x": random.choice(FLOATS), "type": "p"}
    folded = fold(expr, {name: values[name] for name in random.sample(sorted(values), 2)})
    assert evaluate(parse(folded.text), values) == evaluate(expr, values)
