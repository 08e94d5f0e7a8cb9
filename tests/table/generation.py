"""Random tables that use every part of the format, and problems on both sides of their thresholds."""

import math

from autotune.expr import Version, evaluate, fold, parse
from autotune.table import INCUMBENT, Axis, Leaf, Split, SubsetSplit, Table, Tool, Variant
from tests.expr.generation import EDGES, Expressions

CATEGORIES = {"type": ["q4_0", "q4_K", "q6_K", "f16", "iq2_xs"], "default": ["f16", "a-b", "a_b", '"*/\n??/']}
VARIANTS = ["mmq", "MMQ", "none", "tile/64x8", "</script>*/\\", "blas"]
SIZES = (0, 1, 2, 4, 8, 9, 64, 256, 1000, 4096)
CONDITIONS = [
    'arch.family == "cdna"',
    "64 in arch.waves",
    "arch.shared_bytes >= n * 16",
    'toolchain.lib >= "2.0"',
    'toolchain.lib != "2.0.0" or n <= 8',
    'toolchain.driver in ["1.2", "3"]',
]


def random_table(random, arch="gfx908", *, earlier=1):
    pick = random.choice
    draw = Expressions(random, ["n", "m"], ["density"], CATEGORIES, constants=SIZES)
    features = {
        "work": parse("m * n"),
        "mixed": parse(draw.integer(2) + " + work"),
        "ratio": parse(draw.real(2)),
    }
    features |= {
        "aligned": parse(draw.condition(1)),
        "tiles": parse("ceil_div(m, arch.shared_bytes // 1024)"),
        "log2": parse("3 * log2(m) - log2(n + 1) + 2 * (m % 16 == 0)"),
    }
    draw = Expressions(random, ["n", "m", "work"], ["density"], CATEGORIES, CONDITIONS, SIZES)
    names = random.sample(VARIANTS, random.randint(2, 5))

    def maybe(chance, text):
        return parse(text) if random.random() < chance else None

    def node(depth):
        if depth == 0 or random.random() < 0.15:
            return Leaf(tuple(random.sample([*names, INCUMBENT], random.randint(0, len(names) + 1))))
        if random.random() < 0.35:
            axis = pick(list(CATEGORIES))
            values = tuple(random.sample(CATEGORIES[axis], random.randint(1, 3)))
            return SubsetSplit(axis, values, node(depth - 1), node(depth - 1))
        feature = pick(["n", "n", "m", "density", *features])
        threshold = (
            pick([0, 0.5, 1]) if feature in ("aligned", "density") else pick(SIZES) + pick([0, 0, 0.5])
        )
        return Split(feature, threshold, node(depth - 1), node(depth - 1))

    first, second, third = (repr(pick(VARIANTS)) for _ in range(3))
    rule = f"{first} if {draw.condition(1)} else {second} if n <= {pick(SIZES)} else {third}"
    incumbent = (
        random_table(random, arch, earlier=earlier - 1)
        if earlier and random.random() < 0.3
        else maybe(0.7, rule)
    )
    return Table(
        space="my space",
        arch=arch,
        axes=(
            Axis("type", "category", values=pick([None, *[tuple(CATEGORIES["type"][:4])] * 3])),
            Axis("m", "int", pick([None, 1]), pick([None, 4096])),
            Axis("n", "int", pick([0, 2]), pick([1000, 2**40])),
            Axis("density", "float", 0.25, pick([None, 1.0])),
            Axis("default", "category", values=pick([None, tuple(CATEGORIES["default"][1:])])),
        ),
        variants=tuple(
            Variant(each, maybe(0.5, draw.condition(2)), maybe(0.3, draw.condition(1))) for each in names
        ),
        root=node(4),
        overall=tuple(random.sample(names, len(names))),
        features=features,
        incumbent=incumbent,
        outside=pick(["incumbent", "nearest"]),
        facts={
            "arch.family": pick(["cdna", "rdna"]),
            "arch.waves": pick([(32,), (32, 64)]),
            "arch.shared_bytes": 65536,
        },
        toolchain={
            "lib": Tool(pick([None, Version(2), Version(2, 1)]), ("LIB_VERSION / 100", "LIB_VERSION % 100")),
            "driver": Tool(Version(1, 2)),
        },
        provenance={"device": "card */ \\", "notes": ["one\ntwo ??/", '"""']},
    )


def problems_near_thresholds(random, table, count=250):
    """Rows in the order of the axes. Each split on a size or on a feature is met from both sides."""
    limits = [node.threshold for node in table.nodes() if isinstance(node, Split)]
    sizes = sorted({math.floor(each) + step for each in (*SIZES, *limits) for step in (-1, 0, 1)})
    reals = [
        near
        for each in (0.0, 0.25, 0.5, 1.0)
        for near in (math.nextafter(each, -1), each, math.nextafter(each, 2))
    ]

    def row():
        m, n = (random.choice(EDGES if random.random() < 0.05 else sizes) for _ in "mn")
        kinds = {
            name: random.choice([*values, *values, f"new_{name}"]) for name, values in CATEGORIES.items()
        }
        return {
            "type": kinds["type"],
            "m": m,
            "n": n,
            "density": random.choice(reals),
            "default": kinds["default"],
        }

    rows = [row() for _ in range(count)]
    for node in table.nodes():
        if isinstance(node, Split) and node.feature in ("n", "m", "work"):
            for base in random.sample(rows, 4):
                moved, fixed = ("n", {"m": 1}) if node.feature == "work" else (node.feature, {})
                rows += [base | fixed | {moved: math.floor(node.threshold) + step} for step in (-1, 0, 1)]
    return [tuple(each.values()) for each in rows]


def reference(table, problem, available=None, versions=None):
    """The admissible variants in order, worked out from docs/tables.md with nothing of `Lookup`."""
    versions = {f"toolchain.{name}": tool.version for name, tool in table.toolchain.items()} | (
        versions or {}
    )
    values = {**problem, **table.facts, **versions}
    for name, feature in table.features.items():
        values[name] = evaluate(feature, values)

    def value(expr):
        needed = fold(expr, {**table.facts, **table.features})
        return None if any(values[name] is None for name in needed.names) else evaluate(needed, values)

    def allows(name, *conditions):
        found = [getattr(each, key) for each in table.variants if each.name == name for key in conditions]
        return (available is None or name in available) and all(value(each) for each in found if each)

    node = table.root
    while not isinstance(node, Leaf):
        holds = (
            values[node.feature] <= node.threshold
            if isinstance(node, Split)
            else values[node.axis] in node.values
        )
        node = node.yes if holds else node.no
    binding = [axis for axis in table.axes if axis.kind == "category" or table.outside == "incumbent"]
    ranking = (
        node.ranking
        if all(axis.covers(values[axis.name]) for axis in binding)
        else (INCUMBENT, *table.overall)
    )
    if isinstance(table.incumbent, Table):
        theirs = reference(table.incumbent, problem, available, versions)
    else:
        theirs = [name] if table.incumbent and (name := value(table.incumbent)) else []
    admitted = []
    for entry in (*ranking, INCUMBENT):
        if entry is INCUMBENT:
            admitted += [name for name in theirs if allows(name, "requires")]
        elif allows(entry, "requires", "measured"):
            admitted.append(entry)
    return list(dict.fromkeys(admitted))
