import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.errors import AutotuneError
from autotune.export import EXPORTERS, export
from autotune.expr import parse
from autotune.table import Leaf, Lookup, Split, Tool, Variant, load_table, save_table
from autotune.table.storage import from_json, to_json
from tests.table.example import EXAMPLE, OBLIQUE
from tests.table.generation import random_table

FIXTURE = Path(__file__).parents[1] / "fixtures" / "table-v1.json"


def test_a_table_of_format_1_opens_whole():
    assert load_table(FIXTURE) == EXAMPLE


def test_a_table_of_format_2_opens_whole():
    assert load_table(FIXTURE.with_name("table-v2.json")) == OBLIQUE


@pytest.mark.parametrize(
    ("changes", "version"),
    [
        ({}, 1),
        ({"features": {**EXAMPLE.features, "log2": parse("m + 1"), "twice": parse("2 * log2")}}, 1),
        ({"features": {**EXAMPLE.features, "bits": parse("log2(m)")}}, 2),
        ({"incumbent": parse('"mmq" if log2(n) > 3 else "mmvq"')}, 2),
        ({"variants": (*EXAMPLE.variants, Variant("new", requires=parse("log2(n) > 3")))}, 2),
        ({"incumbent": OBLIQUE}, 2),
    ],
)
def test_only_a_table_that_calls_log2_is_written_as_format_2(changes, version):
    assert json.loads(to_json(replace(EXAMPLE, **changes)))["version"] == version


@settings(max_examples=30)
@given(st.randoms(use_true_random=True))
def test_a_table_survives_a_round_trip_with_the_same_bytes(random):
    table = random_table(random)
    assert from_json(to_json(table)) == table
    assert to_json(from_json(to_json(table))) == to_json(table)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda text: text[: len(text) // 2], "invalid JSON at line"),
        (lambda text: "[]", "not a table"),
        (lambda text: "[" * 100_000, "at most 64 deep"),
        (lambda text: text.replace('"version": 1', '"version": 3', 1), "Upgrade"),
        (lambda text: text.replace('"tree"', '"trees"'), "lacks 'tree'"),
        (lambda text: text.replace('"name": "blas"', '"name": "gemm"'), "unknown variant 'blas'"),
        (lambda text: text.replace("m * n", "m * k"), "unknown name 'k'"),
        (lambda text: text.replace('"at_most": 4', '"at_most": NaN'), "not a number"),
    ],
)
def test_a_damaged_or_newer_file_is_named(tmp_path, change, complaint):
    path = tmp_path / "t.json"
    path.write_text(change(FIXTURE.read_text()))
    with pytest.raises(AutotuneError, match=f"t.json: .*{complaint}"):
        load_table(path)


def places(value):
    """Every (container, key) under a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=80)
@given(st.randoms(use_true_random=True))
def test_a_table_with_any_value_replaced_is_refused_or_works(random):
    data = json.loads(FIXTURE.read_text())
    container, key = random.choice(list(places(data)))
    container[key] = random.choice([None, True, -1, 0.5, 10**400, "", "x", [], [[1]], {}, {"a": 1}])
    try:
        table = from_json(json.dumps(data))
        texts = [export(table, each.name) for each in EXPORTERS if each.takes_tables]
    except AutotuneError:
        return
    assert all(texts)
    assert Lookup(table)("q4_0", 512, 4, 0.5) in {None, "mmvq", "mmq", "blas"}


def deep(depth):
    return Split("n", depth, Leaf(()), deep(depth - 1)) if depth else Leaf(())


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"root": deep(65)}, "deeper than 64"),
        (
            {"features": {"f0": parse("n")} | {f"f{i + 1}": parse(f"f{i} * f{i}") for i in range(60)}},
            "50000 terms",
        ),
        ({"incumbent": parse("type")}, "not a quoted name"),
        ({"toolchain": {"rocm": Tool(macros=("1\n#include <x>",))}}, "preprocessor expressions"),
    ],
)
def test_a_table_beyond_the_limits_is_refused_and_the_old_file_stays(tmp_path, changes, complaint):
    path = tmp_path / "t.json"
    save_table(EXAMPLE, path)
    with pytest.raises(AutotuneError, match=complaint):
        save_table(replace(EXAMPLE, **changes), path)
    assert load_table(path) == EXAMPLE
