"""A small stand-in for ggml's dispatch, with the names and anchors that the insertions rely on."""

from autotune.export.ggml.inline import insertions
from autotune.source.edits import apply_edits
from autotune.source.schema import Edit
from tests.expr.generation import run_program

TYPES = ("f16", "bf16", "q4_0", "q4_K", "q8_0")
CC = {"sm_90": 900, "sm_86": 860, "gfx908": 0x1000908, "vulkan-radeon": 0}
_OPERATIONS = ("dense", "experts", "attention", "vulkan")
_PRELUDE = f"""
#include <algorithm>
#include <cstdint>
#include <cstdio>
#define GGML_CUDA_CC_HOPPER 900
#define GGML_CUDA_CC_IS_CDNA1(cc) (cc == 0x1000908)
#define VK_VENDOR_ID_AMD 2
enum ggml_type {{ {", ".join(f"GGML_TYPE_{each.upper()}" for each in TYPES)} }};
enum {{ BEST_FATTN_KERNEL_VEC, BEST_FATTN_KERNEL_TILE, BEST_FATTN_KERNEL_MMA_F16 }};
struct ggml_tensor {{ ggml_type type; int64_t ne[4]; }};
struct card {{ int mmvq_mode, vendor_id; }};
bool ggml_is_quantized(ggml_type type) {{ return type > GGML_TYPE_BF16; }}
bool turing_mma_available(int cc) {{ return cc < 1000; }}
bool amd_mfma_available(int cc) {{ return cc > 1000; }}
int get_mmvq_mmid_max_batch_cdna(ggml_type) {{ return 8; }}
"""
FILES = {
    "ggml-cuda/mmvq.cu": """
int get_mmvq_mmid_max_batch(ggml_type type, int cc) {
    return 8;
}
bool ggml_cuda_should_use_mmvq(ggml_type type, int cc, int64_t ne11) {
    if (!ggml_is_quantized(type)) {
        return false;
    }
    return ne11 < 9;
}
""",
    "ggml-cuda/mmq.cu": """
bool ggml_cuda_should_use_mmq(ggml_type type, int cc, int64_t ne11, int64_t n_experts) {
    if (type <= GGML_TYPE_BF16) return false;
    if (turing_mma_available(cc)) return true;
    if (amd_mfma_available(cc)) return ne11 < 129;
    return false;
}
""",
    "ggml-cuda/mmvf.cu": """
bool ggml_cuda_should_use_mmvf(ggml_type type, int cc, const int64_t * src0_ne, int64_t ne11) {
    switch (type) { case GGML_TYPE_F16: case GGML_TYPE_BF16: return ne11 < 3; default: return false; }
}
""",
    "ggml-cuda/mmf.cu": """
bool ggml_cuda_should_use_mmf(ggml_type type, int cc, const int64_t * src0_ne, int src1_ncols) {
    const bool mul_mat_id = false;
    if (mul_mat_id) return false;
    return type <= GGML_TYPE_BF16 && src1_ncols < 17;
}
""",
    "ggml-cuda/ggml-cuda.cu": """
const char * path;
static void ggml_cuda_mul_mat(const ggml_tensor * src0, const ggml_tensor * dst, int cc, int64_t ne11) {
    path = ggml_cuda_should_use_mmvf(src0->type, cc, src0->ne, ne11) ? "mmvf"
        : ggml_cuda_should_use_mmf(src0->type, cc, src0->ne, int(ne11)) ? "mmf"
        : ggml_cuda_should_use_mmvq(src0->type, cc, ne11) ? "mmvq"
        : ggml_cuda_should_use_mmq(src0->type, cc, ne11, 0) ? "mmq" : "blas";
}
static bool ggml_cuda_mul_mat_id_needs_sync(const ggml_tensor * src0, const ggml_tensor * dst, int cc) {
    const ggml_tensor * src1 = dst;
    return !(dst->ne[2] <= get_mmvq_mmid_max_batch(src0->type, cc))
        && !ggml_cuda_should_use_mmq(src0->type, cc, src1->ne[2], src0->ne[2]);
}
static const char * experts(const ggml_tensor * src0, const ggml_tensor * dst, int cc) {
    const int64_t ne2 = dst->ne[2], ne12 = ne2, ne02 = src0->ne[2];
    const bool syncs = ggml_cuda_mul_mat_id_needs_sync(src0, dst, cc);
    const int mmvq_mmid_max = get_mmvq_mmid_max_batch(src0->type, cc);
    if (ne2 <= mmvq_mmid_max) return syncs ? "disagree" : "mmvq";
    if (ggml_cuda_should_use_mmq(src0->type, cc, ne12, ne02)) return syncs ? "disagree" : "mmq";
    return syncs ? "blas" : "disagree";
}
""",
    "ggml-cuda/fattn.cu": """
static int attention(const ggml_tensor * Q, const ggml_tensor * K, const ggml_tensor * V, int cc) {
    const bool can_use_vector_kernel = Q->ne[0] % 64 == 0;
    return can_use_vector_kernel && Q->ne[1] == 1 ? BEST_FATTN_KERNEL_VEC : BEST_FATTN_KERNEL_MMA_F16;
}
""",
    "ggml-vulkan/ggml-vulkan.cpp": """
static bool ggml_vk_should_use_mmvq(const card * device, int m, int n, int k, ggml_type src0_type) {
    if (device->mmvq_mode == -1) {
        return false;
    }
    return n > 1;
}
""",
}
_MAIN = """
int main() {
    int operation, cc, number, m, n;
    while (scanf("%d %d %d %d %d", &operation, &cc, &number, &m, &n) == 5) {
        const ggml_type type = ggml_type(number);
        const ggml_tensor weights{type, {4096, m, 1, 1}}, out{type, {m, n, 1, 1}};
        const ggml_tensor stack{type, {4096, m, 8, 1}}, routed{type, {m, 2, n, 1}};
        const char * const kernels[] = {"vec", "tile", "mma"};
        const card amd{0, VK_VENDOR_ID_AMD};
        if (operation == 0) ggml_cuda_mul_mat(&weights, &out, cc, n);
        if (operation == 1) path = experts(&stack, &routed, cc);
        if (operation == 2) path = kernels[attention(&out, &out, &out, cc)];
        if (operation == 3) path = ggml_vk_should_use_mmvq(&amd, m, n, 4096, type) ? "mmvq" : "dmmv";
        puts(path);
    }
}
"""


class _Checkout:
    find, text = staticmethod(str), staticmethod(FILES.get)


def patched(table):
    """The files that the table's insertions change."""
    return apply_edits(_Checkout(), [Edit(**vars(each)) for each in insertions(table)])


def paths_taken(changes, operation, problems):
    """The path for each (arch, type, m or head size, n)."""
    source = "".join([_PRELUDE, *(FILES | changes).values(), _MAIN])
    stdin = "\n".join(
        f"{_OPERATIONS.index(operation)} {CC[arch]} {TYPES.index(type)} {m} {n}"
        for arch, type, m, n in problems
    )
    return run_program(source, "c++", "-Wno-unused-parameter", "-Wno-unused-variable", stdin=stdin)
