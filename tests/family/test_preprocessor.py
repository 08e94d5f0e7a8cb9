"""Which edits change the code that an arch compiles."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.devices.protocol import Target
from autotune.family.preprocessor import compiled_code, predefined

TARGETS = {
    "sm_75": Target("cuda", "sm_75"),
    "sm_90": Target("cuda", "sm_90"),
    "gfx90a": Target("hip", "gfx90a"),
    "gfx1100": Target("hip", "gfx1100"),
    "x86-64-v3": Target("cpu", "x86-64-v3"),
    "aarch64": Target("cpu", "aarch64"),
}
ALL = " ".join(TARGETS)


def affected(old, new, macros=()):
    return " ".join(
        arch
        for arch, target in TARGETS.items()
        if compiled_code(old, target, macros) != compiled_code(new, target, macros)
    )


@pytest.mark.parametrize(
    ("old", "new", "archs"),
    [
        ("int a=b+1;", "/* It's\n two lines. */ int a =\n\tb + 1; // \"", ""),
        ("#define F(x) x+1", "#  define F( x ) \\\n  x + 1 // why", ""),
        ("int a = 1'000; /* ' */", "int a = 1'000;", ""),
        ("#define F(x) x", "#define F (x) x", ALL),
        ("#define A 1\nb", "#define A 1 b", ALL),
        ("a + +b", "a ++b", ALL),
        ("// A comment.\nint a;", "// A comment. \\\nint a;", ALL),
        ('asm("a // b");', 'asm("a // c");', ALL),
        ('asm("a b");', 'asm("a  b");', ALL),
        ('R"x(" /* a */\n)x"', 'R"x(" /* b */\n)x"', ALL),
        ("int a = __LINE__;", "\nint a = __LINE__;", ALL),
        ("#pragma unroll 2", "#pragma unroll 4", ALL),
    ],
)
def test_comments_and_formatting_are_ignored_and_nothing_else(old, new, archs):
    assert affected(old, new) == archs


@pytest.mark.parametrize(
    ("text", "archs"),
    [
        ("#ifdef __AMDGCN__\n@\n#endif", "gfx90a gfx1100"),
        ("#if __CUDA_ARCH__ >= 800\n@\n#endif", "sm_90"),
        ("#if defined(__CUDACC__)\n#elif defined __GFX11__\n#else\n@\n#endif", "gfx90a x86-64-v3 aarch64"),
        ("#if defined(__gfx90a__) && TILE > 2\n@\n#endif", "gfx90a"),
        ("#if defined(__gfx90a__) || TILE > 2\n@\n#endif", ALL),
        ("#if AUTOTUNE_WAVE_SIZE == 32\n@\n#endif", "gfx1100"),
        ("#ifdef __ARM_NEON\n@\n#endif", "sm_75 sm_90 gfx90a gfx1100 aarch64"),
        (
            "#ifndef H\n#define H\n#if __HIP__\n#define AMD\n#endif\n#endif\n#ifdef AMD\n@\n#endif",
            "gfx90a gfx1100",
        ),
        # A plan may define these for some problems, and a compiler or a system header may too.
        ("#ifdef TAIL\n@\n#endif", ALL),
        ("#if __has_builtin(__builtin_expect)\n#else\n@\n#endif", ALL),
        ("#if 0\n#define TILE 1\n#endif\n#if TILE\n@\n#endif", ALL),
        ("#if 0\n#define M_PI 3\n#endif\n#include <math.h>\n#ifdef M_PI\n@\n#endif", ALL),
        ("#define A 0\n#if TILE\n#undef A\n#define A 1\n#endif\n#if A\n@\n#endif", ALL),
        ("#if 2 & 2 == 2\n#else\n@\n#endif", ALL),
    ],
)
def test_an_edit_counts_wherever_its_branch_may_be_compiled(text, archs):
    assert affected(text.replace("@", "old"), text.replace("@", "new"), ["TILE"]) == archs


def test_a_new_branch_for_another_arch_changes_nothing():
    old = "#if TILE\na\n#else\nb\n#endif"
    assert affected(old, old.replace("#else", "#elif defined(__gfx90a__)\nc\n#else")) == "gfx90a"


CONDITIONS = st.recursive(
    st.sampled_from(["0", "1", "2u", "A", "B", "GIVEN", "__CUDA_ARCH__", "defined(A)", "defined __HIP__"]),
    lambda inner: st.one_of(
        st.builds("!{}".format, inner),
        st.builds("({})".format, inner),
        st.builds(
            "{} {} {}".format,
            inner,
            st.sampled_from(["&&", "||", "==", "!=", "<", ">=", "+", "*", "-", "&", "|"]),
            inner,
        ),
    ),
    max_leaves=4,
)
BLOCKS = st.recursive(
    st.sampled_from(
        ["@\n", "#undef A\n#define A 1 || 0\n", "#undef A\n#define A B\n", "#undef B\n#define B 2\n"]
    ),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds(
            "#if {}\n@\n{}#elif {}\n@\n#else\n@\n{}#endif\n".format, CONDITIONS, inner, CONDITIONS, inner
        ),
    ),
    max_leaves=8,
)


@settings(max_examples=150)
@given(BLOCKS, st.sampled_from(["-UGIVEN", "-DGIVEN=0", "-DGIVEN=2"]))
def test_no_line_that_the_c_preprocessor_keeps_is_dropped(block, option):
    text = "".join(f"{part}line{number}" for number, part in enumerate(block.split("@")))
    command = [shutil.which("cc"), "-E", "-P", "-w", "-undef", "-D__CUDA_ARCH__=900", option, "-"]
    kept = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout.split()
    assert set(kept) <= set(compiled_code(text, TARGETS["sm_90"], ["GIVEN"]))


@pytest.mark.parametrize("arch", ["gfx908", "gfx90a", "gfx1030", "gfx1151", "gfx1201"])
def test_the_macros_of_an_amd_arch_are_those_of_clang(clang, arch):
    options = f"-x hip --cuda-device-only -nogpuinc -nogpulib --offload-arch={arch} -E -dM -"
    listing = subprocess.run([clang, *options.split()], input="", capture_output=True, text=True, check=True)
    defined = {line.split()[1] for line in listing.stdout.splitlines() if line.startswith("#define")}
    others = {
        "__CUDACC__",
        "__CUDA_ARCH__",
        "__gfx90a__",
        "__gfx1100__",
        *(f"__GFX{n}__" for n in range(9, 13)),
    }
    decided = {
        name: each for name in defined | others if (each := predefined(name, Target("hip", arch))) is not None
    }
    assert others | {"__AMDGCN__"} <= decided.keys()
    assert {name for name, each in decided.items() if each} == defined & decided.keys()
