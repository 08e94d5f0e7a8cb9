import re
import subprocess
from dataclasses import replace

import pytest

from autotune.errors import AutotuneError
from autotune.export import export
from autotune.expr import parse
from autotune.table import INCUMBENT, Axis, Leaf, Split, SubsetSplit, Table, Variant
from tests.expr.generation import LANGUAGES, STRICT, needs_compilers, run_program

TABLE = Table(
    space="mul_mat",
    arch="sm_90",
    axes=(
        Axis("type", "category", values=("iq1_m", "q4_0", "q8_0")),
        Axis("m", "int"),
        Axis("n", "int", 1, 512),
    ),
    variants=(Variant("blas"), Variant("mmq"), Variant("mmvq")),
    root=Split("n", 16, SubsetSplit("type", ("q4_0",), Leaf(("mmvq",)), Leaf(("mmq",))), Leaf(("blas",))),
    overall=("mmq",),
    incumbent=parse('"mmvq" if n <= 8 else "mmq"'),
    provenance={"device": "Example card"},
)
# A stand-in for what surrounds ggml_cuda_mul_mat. Each path prints its name.
STAND_IN = """
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#define GGML_CUDA_CC_HOPPER 900
#define MMVQ_MAX_BATCH_SIZE 8
#define GGML_ABORT(...) (fprintf(stderr, __VA_ARGS__), exit(3))
enum ggml_type { GGML_TYPE_F16, GGML_TYPE_Q4_0, GGML_TYPE_Q8_0, GGML_TYPE_IQ1_M, GGML_TYPE_Q6_K };
struct ggml_tensor { ggml_type type; int64_t ne[4]; };
struct ggml_backend_cuda_context { int device; };
struct info { struct { int cc; } devices[2]; };
inline info ggml_cuda_info() { return {{{900}, {890}}}; }
inline bool ggml_is_quantized(ggml_type type) { return type != GGML_TYPE_F16; }
inline bool ggml_cuda_should_use_mmq(ggml_type type, int, int64_t, int64_t) {
    return type != GGML_TYPE_IQ1_M;
}
template <typename... A> void ggml_cuda_mul_mat_vec_q(A...) { puts("mmvq"); }
template <typename... A> void ggml_cuda_mul_mat_q(A...) { puts("mmq"); }
template <typename... A> void ggml_cuda_mul_mat_cublas(A...) { puts("blas"); }
%s
void product(int device, ggml_type type, int64_t ne11, int64_t ne2 = 1) {
    ggml_backend_cuda_context ctx = {device};
    ggml_tensor a = {type, {256, 64, 1, 1}}, b = {GGML_TYPE_F16, {256, ne11, ne2, 1}};
    ggml_tensor *src0 = &a, *src1 = &b, *dst = &b;
    const int cc = ggml_cuda_info().devices[device].cc, ne3 = 1;
    (void) cc; (void) ne3;
    %s
    puts("existing");
}
int main() { %s }
"""


def dropped_in(code, products):
    """A program with the code, and with the call that its opening comment gives."""
    site = "\n".join(re.findall(r"^//     (.*)", code, re.MULTILINE))
    return STAND_IN % (code, site, "".join(f"product({each});" for each in products))


@needs_compilers
def test_the_function_drops_in_and_falls_through_for_anything_unmeasured_or_impossible():
    products = {
        "0, GGML_TYPE_Q4_0, 8": "mmvq",
        "0, GGML_TYPE_Q8_0, 16": "mmq",
        "0, GGML_TYPE_Q8_0, 17": "blas",
        "0, GGML_TYPE_Q8_0, 512": "blas",
        "0, GGML_TYPE_Q8_0, 513": "existing",
        "0, GGML_TYPE_Q6_K, 17": "existing",
        "1, GGML_TYPE_Q8_0, 17": "existing",
        "0, GGML_TYPE_Q8_0, 17, 4": "existing",
        "0, GGML_TYPE_Q4_0, 9": "existing",
        "0, GGML_TYPE_IQ1_M, 9": "existing",
    }
    assert run_program(dropped_in(export(TABLE, "ggml"), products), "c++") == list(products.values())


@needs_compilers
def test_the_override_forces_each_path_that_can_run(tmp_path):
    products = ["0, GGML_TYPE_Q4_0, 8", "0, GGML_TYPE_IQ1_M, 9", "0, GGML_TYPE_F16, 1"]
    source, program = dropped_in(export(format="override"), products), tmp_path / "program"
    subprocess.run([*LANGUAGES["c++"], *STRICT, "-", "-o", program], input=source, text=True, check=True)

    def forcing(**environment):
        return subprocess.run([program], env=environment, text=True, capture_output=True)

    assert forcing().stdout.split() == ["existing"] * 3
    assert forcing(GGML_CUDA_MUL_MAT_PATH="mmvq").stdout.split() == ["mmvq", "existing", "existing"]
    assert forcing(GGML_CUDA_MUL_MAT_PATH="mmq").stdout.split() == ["mmq", "existing", "existing"]
    assert forcing(GGML_CUDA_MUL_MAT_PATH="blas").stdout.split() == ["blas", "blas", "existing"]
    assert "must be one of" in forcing(GGML_CUDA_MUL_MAT_PATH="mqq").stderr


@pytest.mark.parametrize(
    ("arch", "test"),
    [
        ("sm_90", "GGML_CUDA_CC_HOPPER"),
        ("sm_86", "860"),
        ("sm_120", "1200"),
        ("gfx90a", "GGML_CUDA_CC_OFFSET_AMD + 0x90a"),
    ],
)
def test_the_function_tests_one_arch_and_names_the_card(arch, test):
    code = export(replace(TABLE, arch=arch), "ggml")
    assert f"if (cc == {test}) {{" in code
    assert f"Tuned on Example card ({arch})" in code


def test_true_and_false_give_a_function_of_the_axes_that_it_tests():
    code = " ".join(export(TABLE, "ggml", returns={"mmq": "true", "mmvq": "false", "blas": "false"}).split())
    assert (
        "bool ggml_tuned_mul_mat(const int cc, const ggml_type type, const int64_t n, const bool fallback)"
        in code
    )


def test_a_build_flag_gets_the_list_of_types_to_compile_apart():
    by_size = Split("n", 2, Leaf(("wave64",)), Leaf((INCUMBENT,)))
    root = SubsetSplit(
        "type", ("iq1_m",), Leaf(("wave64",)), SubsetSplit("type", ("q4_0",), by_size, Leaf(("wave32",)))
    )
    variants = (Variant("wave32"), Variant("wave64"))
    table = replace(
        TABLE, arch="gfx1151", variants=variants, root=root, overall=(), incumbent=parse('"wave32"')
    )
    text = " ".join(export(table, "ggml").replace("//", "").split())
    assert "move these types to one of their own: GGML_TYPE_IQ1_M." in text
    assert "wins for some sizes: GGML_TYPE_Q4_0." in text


def test_a_file_type_is_not_passed_off_as_a_tensor_type():
    axes = (Axis("type", "category", values=("Q4_K_M",)), *TABLE.axes[1:])
    with pytest.raises(AutotuneError, match=r"Q4_K_M.*main tensor type, q4_K"):
        export(replace(TABLE, axes=axes), "ggml")


def test_a_category_that_is_compared_with_plain_text_is_plain_text():
    variants = (Variant("blas", parse("type != cache")), *TABLE.variants[1:])
    table = replace(TABLE, axes=(*TABLE.axes, Axis("cache", "category", values=("off",))), variants=variants)
    code = export(table, "ggml")
    assert "strcmp(type, cache) != 0" in code
    assert "const char * type" in code
