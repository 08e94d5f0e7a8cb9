from dataclasses import replace

import pytest

from autotune.export import export
from autotune.expr import Version, parse
from autotune.table import Axis, Leaf, Split, Table, Tool, Variant
from tests.expr.generation import needs_compilers, run_program
from tests.table.example import EXAMPLE

pytestmark = needs_compilers

ROCWMMA = parse(
    'not (arch.family == "cdna" and toolchain.rocwmma == "2.0.0") '
    'and not (arch.generation == "rdna4" and toolchain.rocwmma < "2.0.0")'
)
MACROS = tuple(f"ROCWMMA_VERSION_{part}" for part in ("MAJOR", "MINOR", "PATCH"))
ARCHS = {"gfx942": ("cdna", "cdna3"), "gfx1151": ("rdna", "rdna3.5"), "gfx1201": ("rdna", "rdna4")}


def attention(arch, **changes):
    table = Table(
        space="attention",
        arch=arch,
        axes=(Axis("n", "int", 1, 512),),
        variants=(Variant("rocwmma", ROCWMMA), Variant("tile"), Variant("vec", parse("n <= 2"))),
        root=Split("n", 2, Leaf(("vec", "tile")), Leaf(("rocwmma", "tile"))),
        overall=("rocwmma", "tile", "vec"),
        facts=dict(zip(("arch.family", "arch.generation"), ARCHS[arch], strict=True)),
        toolchain={"rocwmma": Tool(Version(2, 1), MACROS, "rocwmma/rocwmma-version.hpp")},
    )
    return replace(table, **changes)


def choices(header, problems, *flags):
    calls = "".join(
        f'name = attention_variant_name(attention_select(attention_arch_from_name("{arch}"), {n}, NULL));'
        'puts(name ? name : "none");'
        for arch, n in problems
    )
    return run_program(
        f"{header}#include <stdio.h>\nint main(void) {{ const char *name; {calls} }}", "c", *flags
    )


@pytest.mark.parametrize(
    ("version", "usable"),
    [
        ((1, 7, 0), ["gfx942", "gfx1151"]),
        ((2, 0, 0), ["gfx1151", "gfx1201"]),
        ((2, 0, 1), ["gfx942", "gfx1151", "gfx1201"]),
        ((2,), ["gfx1151"]),
        ((), ["gfx1151"]),
    ],
)
def test_a_variant_that_the_toolchain_breaks_is_neither_compiled_nor_chosen(version, usable):
    guards = "".join(
        f"#if ATTENTION_{arch.upper()}_HAS_ROCWMMA != {int(arch in usable)}\n#error {arch}\n#endif\n"
        for arch in ARCHS
    )
    flags = [f"-D{macro}={number}" for macro, number in zip(MACROS, version, strict=False)]
    found = choices(export(map(attention, ARCHS)) + guards, [(arch, 64) for arch in ARCHS], "-Wundef", *flags)
    assert found == ["rocwmma" if arch in usable else "tile" for arch in ARCHS]


@pytest.mark.parametrize(
    ("incumbent", "expected"),
    [
        (None, ["tile", "tile"]),
        ('"vec" if n <= 2 else "old"', ["vec", "old"]),
        ('"tile" if arch.family == "cdna" else "old"', ["none", "none"]),
    ],
)
def test_an_unknown_arch_gets_the_incumbent_or_else_the_overall_ranking(incumbent, expected):
    header = export(attention("gfx1151", incumbent=incumbent and parse(incumbent)))
    assert choices(header, [("sm_90", 1), ("gfx11510", 64)]) == expected


def test_a_lent_table_is_marked_and_keeps_to_the_borrowers_facts():
    table = attention(
        "gfx942",
        variants=(Variant("rocwmma", parse('arch.family == "cdna"')), Variant("tile"), Variant("vec")),
    )
    header = export(table, also={"sm_90": "gfx942"})
    assert "Not measured on sm_90: this is the table of gfx942." in header
    assert choices(header, [("gfx942", 64), ("sm_90", 64), ("sm_90", 1)]) == ["rocwmma", "tile", "vec"]


def test_a_change_for_one_arch_leaves_the_others_code_as_it_was():
    def sections(*tables):
        return {part.split()[0]: part for part in export(tables).split("// ---- ")[1:]}

    changed = attention("gfx1151", variants=(Variant("added"),), root=Leaf(("added",)), overall=("added",))
    before = sections(attention("gfx942"), attention("gfx1151"))
    after = sections(changed, attention("gfx1201"), attention("gfx942"))
    assert before["gfx942"] == after["gfx942"]
    assert before["gfx1151"] != after["gfx1151"]


def test_headers_of_two_spaces_can_be_included_together_and_twice():
    first, second = export(attention("gfx942")), export(EXAMPLE)
    choice = "matmul_select(MATMUL_ARCH_GFX908, MATMUL_TYPE_Q4_K, 512, 1, 1.0, NULL)"
    main = f"int main(void) {{ puts(matmul_variant_name({choice})); }}"
    assert run_program(f"#include <stdio.h>\n{first}{second}{first}{main}", "c++") == ["mmvq"]
