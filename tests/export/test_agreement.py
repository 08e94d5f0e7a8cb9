"""Each export of random tables against `Lookup`."""

import re
from dataclasses import replace

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from autotune.export import export
from autotune.export.c.syntax import string
from autotune.expr import parse
from autotune.table import INCUMBENT, Leaf, Lookup
from tests.expr.generation import LANGUAGES, needs_compilers, run_program
from tests.table.generation import CATEGORIES, VARIANTS, problems_near_thresholds, random_table

ARCHS = ("gfx908", "sm_90")
TEXTS = [*CATEGORIES["type"], *CATEGORIES["default"], "new_type", "new_default"]
# The version of `lib` as its macro gives it, and as a lookup is told it.
LIBRARIES = [
    ([], None),
    (["-DLIB_VERSION=200"], "2.0"),
    (["-DLIB_VERSION=109"], "1.9"),
    (["-DLIB_VERSION=210"], "2.10"),
]
READ_ROWS = """
#include <inttypes.h>
#include <stdio.h>
static const char *const texts[] = {%s};
int main(void) {
    int arch, type, layout;
    int64_t m, n;
    double density;
    while (scanf("%%d %%d %%" SCNd64 " %%" SCNd64 " %%lf %%d",
                 &arch, &type, &m, &n, &density, &layout) == 6) {
        %s
    }
    return 0;
}
"""


def cases(random):
    tables = [random_table(random, arch) for arch in ARCHS]
    rows = [(at, row) for at, table in enumerate(tables) for row in problems_near_thresholds(random, table)]
    stdin = "\n".join(f"{at} {TEXTS.index(t)} {m} {n} {d!r} {TEXTS.index(s)}" for at, (t, m, n, d, s) in rows)
    return tables, rows, stdin


def program(code, statements):
    return code + READ_ROWS % (", ".join(map(string, TEXTS)), statements)


@needs_compilers
@settings(max_examples=16, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
def test_the_c_header_agrees_with_lookup_as_c_and_as_cpp(random):
    tables, rows, stdin = cases(random)
    (flags, version), available = random.choice(LIBRARIES), random.choice([None, random.sample(VARIANTS, 4)])
    header = export(tables, "c")
    type_enum = "type" if "my_space_type_from_name" in header else "default"
    statements = f"""
        const char *const archs[] = {{"gfx908:xnack-", "sm_90"}};
        bool have[MY_SPACE_VARIANT_COUNT];
        for (int v = 0; v < MY_SPACE_VARIANT_COUNT; v++) {{
            const char *name = my_space_variant_name(v);
            have[v] = {" || ".join(f"!strcmp(name, {string(each)})" for each in available or VARIANTS)};
        }}
        const int t = my_space_{type_enum}_from_name(texts[type]);
        const int d = my_space_default_from_name(texts[layout]);
        const char *name = my_space_variant_name(my_space_select(my_space_arch_from_name(archs[arch]),
            t < 0 ? -1 - type : t, m, n, density, d < 0 ? -1 - layout : d,
            {"have" if available else "have[0] ? NULL : have"}));
        puts(name ? name : "-");
    """
    lookups = [Lookup(table, available=available, toolchain={"lib": version}) for table in tables]
    expected = [lookups[at](*row) or "-" for at, row in rows]
    for language in LANGUAGES:
        assert run_program(program(header, statements), language, *flags, stdin=stdin) == expected


@needs_compilers
@settings(max_examples=12, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
def test_the_ggml_function_agrees_with_lookup_or_falls_through(random):
    tables, rows, stdin = cases(random)
    flags, version = random.choice(LIBRARIES)
    names = {variant.name for table in tables for variant in table.variants}
    code = export(
        tables, "ggml", returns={name: str(VARIANTS.index(name)) for name in known_variants(tables)}
    )
    types = ", ".join(f"GGML_TYPE_{each.upper()} = {TEXTS.index(each)}" for each in CATEGORIES["type"])
    stubs = f"#include <cstdint>\nenum ggml_type : int {{ {types} }};\n"
    stubs += "#define GGML_CUDA_CC_OFFSET_AMD 0x1000000\n#define GGML_CUDA_CC_HOPPER 900\n"
    arguments = {"cc": "arch ? 900 : 0x1000908", "default_": "texts[layout]", "fallback": "-1"}
    arguments["type"] = (
        "ggml_type(type)" if "const ggml_type type" in " ".join(code.split()) else "texts[type]"
    )
    parameters = re.search(r"T ggml_tuned_my_space\((.*?)\)", code, re.DOTALL)[1].split(",")
    call = ", ".join(arguments.get(each.split()[-1], each.split()[-1]) for each in parameters)
    statements = f'(void) texts; printf("%d\\n", ggml_tuned_my_space({call}));'

    found = run_program(program(stubs + code, statements), "c++", *flags, stdin=stdin)

    # With an incumbent that always answers, a lookup shows exactly where the function must fall through.
    lookups = [Lookup(falling_through(table), toolchain={"lib": version}) for table in tables]
    chosen = [lookups[at](*row) for at, row in rows]
    whole = [Lookup(replace(table, outside="incumbent"), toolchain={"lib": version}) for table in tables]
    for answer, name, (at, row) in zip(map(int, found), chosen, rows, strict=True):
        if name in names:
            assert answer == VARIANTS.index(name)
        elif answer != -1:
            # It steers away from the incumbent's own choice, which is barred here.
            assert VARIANTS[answer] == whole[at](*row)


def known_variants(tables):
    namespace = {}
    exec(export(tables, "python"), namespace)
    return namespace["VARIANTS"]


def falling_through(table):
    def without_marker(node):
        if isinstance(node, Leaf):
            return Leaf(tuple(each for each in node.ranking if each is not INCUMBENT))
        return replace(node, yes=without_marker(node.yes), no=without_marker(node.no))

    root = table.root if table.incumbent is not None else without_marker(table.root)
    return replace(table, root=root, incumbent=parse('"existing"'), outside="incumbent")


@settings(max_examples=20)
@given(st.randoms(use_true_random=True))
def test_the_python_module_agrees_with_lookup(random):
    tables, rows, _ = cases(random)
    source, module = export(tables, "python"), {}
    exec(source, module)
    available, version = (
        random.choice([None, random.sample(VARIANTS, 4)]),
        random.choice([None, (1, 9, 0), ()]),
    )
    given = {} if version == () else {"lib": version}
    told = {name: each and ".".join(map(str, each)) for name, each in given.items()}
    lookups = [Lookup(table, available=available, toolchain=told) for table in tables]
    assert not re.search(r"^\s*(import|from) ", source, re.MULTILINE)
    for at, row in rows:
        assert module["select"](ARCHS[at], *row, available=available, toolchain=given) == lookups[at](*row)
