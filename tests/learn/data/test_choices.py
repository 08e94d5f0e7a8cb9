import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.expr import Version, parse
from autotune.learn.data.choices import NO_CHOICE, Chooser
from autotune.learn.data.columns import to_columns
from autotune.table import Axis, Leaf, Lookup, Split, SubsetSplit, Table, Tool, Variant

NAMES = ["a", "b", "c", "other"]
ROWS = list(itertools.product(("x", "y", "new"), (1, 4, 8, 9, 64, 500), (2, 30)))
COLUMNS = to_columns({"type": "category", "n": "int", "m": "int"}, ROWS)

conditions = st.sampled_from(
    [None, *map(parse, ("n <= 8", "type != 'y'", "size > 60", "arch.wide", "toolchain.lib >= '2' or n > 8"))]
)
nodes = st.recursive(
    st.builds(Leaf, st.lists(st.sampled_from(["a", "b", "c", None]), unique=True).map(tuple)),
    lambda inner: (
        st.builds(Split, st.sampled_from(["n", "size"]), st.sampled_from([4, 8, 120]), inner, inner)
        | st.builds(SubsetSplit, st.just("type"), st.just(("x",)), inner, inner)
    ),
    max_leaves=5,
)
rules = st.sampled_from(
    [None, *map(parse, ("'a' if n <= 8 else 'other'", "'b' if toolchain.lib >= '2' else 'c'"))]
)


def tables(incumbents):
    return st.builds(
        Table,
        space=st.just("toy"),
        arch=st.just("sm_90"),
        axes=st.just(
            (Axis("type", "category", values=("x", "y")), Axis("n", "int", 4, 64), Axis("m", "int"))
        ),
        variants=st.tuples(*(st.builds(Variant, st.just(name), conditions, conditions) for name in "abc")),
        root=nodes,
        overall=st.permutations("abc").map(tuple),
        features=st.just({"size": parse("m * n")}),
        incumbent=incumbents,
        outside=st.sampled_from(["incumbent", "nearest"]),
        facts=st.fixed_dictionaries({"arch.wide": st.booleans()}),
        toolchain=st.sampled_from([{"lib": Tool(each)} for each in (None, Version(1), Version(3))]),
    )


@settings(max_examples=80)
@given(tables(rules | tables(rules)), st.sets(st.sampled_from(NAMES)))
def test_many_problems_at_once_get_what_the_lookup_gives(table, missing):
    available = [name for name in NAMES if name not in missing]
    cells = np.tile([name in available for name in NAMES], (len(ROWS), 1))
    chosen = Chooser(table, COLUMNS, NAMES, cells).choices()
    lookup = Lookup(table, available=available)
    assert [None if slot == NO_CHOICE else NAMES[slot] for slot in chosen] == [lookup(*row) for row in ROWS]
