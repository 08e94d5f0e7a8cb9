"""What generated code needs to know of `ggml-cuda.cu`, as read at ggml d99724f2."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autotune.export.c.syntax import block, comment


@dataclass(frozen=True)
class Path:
    """One way in which ggml multiplies by a matrix."""

    # Whether it can run at all, or empty if it always can.
    possible: str
    call: str


# For one column of a model with experts, should_use_mmq has no opinion on speed and tests only support.
PATHS = {
    "mmvq": Path(
        "ggml_is_quantized(src0->type) && src1->ne[1] <= MMVQ_MAX_BATCH_SIZE",
        "ggml_cuda_mul_mat_vec_q(ctx, src0, src1, nullptr, dst);",
    ),
    "mmq": Path(
        "ggml_cuda_should_use_mmq(src0->type, cc, /*ne11 =*/ 1, /*n_experts =*/ 1)",
        "ggml_cuda_mul_mat_q(ctx, src0, src1, nullptr, dst);",
    ),
    "blas": Path("", "ggml_cuda_mul_mat_cublas(ctx, src0, src1, dst);"),
}
# should_use_mmvf and should_use_mmf hold for one column wherever their kernels can read the matrix at all.
_FLOAT_PATHS = {
    "mmvf": Path(
        "ne11 <= MMVF_MAX_BATCH_SIZE && ggml_cuda_should_use_mmvf(src0->type, cc, src0->ne, src0->nb, 1)",
        "ggml_cuda_mul_mat_vec_f(ctx, src0, src1, nullptr, dst);",
    ),
    "mmf": Path(
        "ne11 <= 16 && ggml_cuda_should_use_mmf(src0->type, cc, warp_size, src0->ne, src0->nb, 1, false)",
        "ggml_cuda_mul_mat_f(ctx, src0, src1, nullptr, dst);",
    ),
}
_ALIASES = {"cublas": "blas", "hipblas": "blas", "rocblas": "blas", "mma_f16": "mma"}
_CARD = [
    "static thread_local char cards[GGML_CUDA_MAX_DEVICES][256];",
    "char * card = cards[ctx.device];",
    *block("if (!*card)", ["ggml_backend_cuda_get_device_description(ctx.device, card, sizeof(cards[0]));"]),
]
_ARGUMENTS = {"cc": "cc", "card": "card", "type": "src0->type", "m": "ne01", "k": "ne00", "n": "ne11"}


def path_named(variant: str) -> str:
    return _ALIASES.get(variant.lower(), variant.lower())


def call_site(function: str, parameters: Sequence[str], constants: Mapping[str, str]) -> list[str]:
    """Return a comment with the call to `function`, if it chooses among ggml's paths for a product."""
    paths = {constant: (PATHS | _FLOAT_PATHS).get(path_named(name)) for name, constant in constants.items()}
    named = set(map(path_named, constants))
    is_float = not named.isdisjoint(_FLOAT_PATHS)
    scope = " && !ggml_is_quantized(src0->type)" * (is_float and named.isdisjoint(["mmvq", "mmq"]))
    if not set(parameters) <= _ARGUMENTS.keys() or not any(paths.values()):
        return []
    arguments = ", ".join(_ARGUMENTS[each] for each in parameters)
    body = [*_CARD * ("card" in parameters), f"const auto tuned = {function}({arguments});"]
    for constant, path in paths.items():
        if path:
            body += block(
                f"if (tuned == {constant}{path.possible and ' && '}{path.possible})", [path.call, "return;"]
            )
    return [
        *placement(block(f"if (ne2 == 1 && ne3 == 1{scope})", body), "mmvf" if is_float else "mmvq"),
        *comment("", "A product of one column that ggml fuses with its neighbours does not pass there."),
    ]


def placement(call: Sequence[str], first: str = "mmvq") -> list[str]:
    """Return a comment that says where the file and the call to its function go."""
    where = "Put this file above ggml_cuda_mul_mat in ggml-cuda.cu, and this before its "
    where += f"should_use_{first} test:"
    return [*comment("", where, ""), *(f"//     {line}" for line in call)]
