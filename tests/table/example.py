"""The made-up tables of tests/fixtures/table-v1.json, which uses every field, and of table-v2.json."""

from dataclasses import replace

from autotune.expr import Version, parse
from autotune.table import INCUMBENT, Axis, Leaf, Split, SubsetSplit, Table, Tool, Variant

EARLIER = Table(
    space="matmul",
    arch="gfx908",
    axes=(Axis("n", "int"),),
    variants=(Variant("mmvq"), Variant("mmq")),
    root=Leaf((INCUMBENT,)),
    overall=("mmq",),
    incumbent=parse('"mmvq" if n <= 8 else "mmq"'),
)
EXAMPLE = Table(
    space="matmul",
    arch="gfx908",
    axes=(
        Axis("type", "category", values=("q4_0", "q4_K", "q8_0")),
        Axis("m", "int", 512, 16384),
        Axis("n", "int", 1, 1024),
        Axis("density", "float", 0.25, 1.0),
    ),
    variants=(
        Variant("mmvq", parse("n <= 8"), source_hash="0a1b", params={"rows": 2, "fast": True}, returns="0"),
        Variant("mmq", parse("64 in arch.wave_sizes and toolchain.rocm >= '6.1'"), returns="1"),
        Variant("blas", measured=parse("n >= 2"), returns="2"),
    ),
    root=SubsetSplit(
        "type",
        ("q4_0", "q4_K"),
        Split("n", 4, Leaf(("mmvq", "mmq")), Leaf((INCUMBENT, "blas"))),
        Split(
            "outputs", 65536, Leaf(("mmq", "blas")), Split("density", 0.5, Leaf(("mmq",)), Leaf(("blas",)))
        ),
    ),
    overall=("mmq", "blas", "mmvq"),
    features={"outputs": parse("m * n")},
    incumbent=EARLIER,
    outside="incumbent",
    facts={"arch.wave_sizes": (64,)},
    toolchain={
        "rocm": Tool(Version(6, 4, 1), ("HIP_VERSION_MAJOR", "HIP_VERSION_MINOR"), "hip/hip_version.h")
    },
    provenance={
        "device": "Example card",
        "notes": ["Made up for tests."],
        "regret": {"geomean": 1.004, "p99": 1.08, "worst": 1.25, "held_out": True},
    },
)
OBLIQUE = replace(
    EXAMPLE,
    root=Split("oblique_1", 20.5, Leaf(("mmq", "blas")), Leaf(("blas",))),
    features={"oblique_1": parse("3 * log2(m) + 4 * (type == 'q8_0') - 2 * log2(n)")},
)
