"""Code that lets one build of ggml be swept over every path of a quantised product."""

from autotune.export.c.syntax import block, comment
from autotune.export.ggml.site import PATHS, placement
from autotune.export.provenance import opening
from autotune.export.request import Request

VARIABLE = "GGML_CUDA_MUL_MAT_PATH"


def render(_: Request) -> str:
    known = " && ".join(f'strcmp(path, "{name}") != 0' for name in PATHS)
    body = [
        f'static const char * const path = getenv("{VARIABLE}");',
        *block("if (path == nullptr || *path == '\\0' || !ggml_is_quantized(src0->type))", ["return false;"]),
        *block(
            f"if ({known})", [f'GGML_ABORT("{VARIABLE} is %s, but must be one of {", ".join(PATHS)}", path);']
        ),
        "const int cc = ggml_cuda_info().devices[ctx.device].cc;",
    ]
    for name, path in PATHS.items():
        test = f'strcmp(path, "{name}") == 0{path.possible and " && "}{path.possible}'
        body += block(f"if ({test})", [path.call, "return true;"])
    head = (
        "static bool ggml_cuda_mul_mat_forced(ggml_backend_cuda_context & ctx, const ggml_tensor * src0, "
        "const ggml_tensor * src1, ggml_tensor * dst)"
    )
    lines = [
        *comment(*opening(f"An override by which {VARIABLE}={'|'.join(PATHS)} forces one path")),
        *placement(block("if (ggml_cuda_mul_mat_forced(ctx, src0, src1, dst))", ["return;"])),
        *comment(
            "",
            "Where the path cannot run (mmvq above MMVQ_MAX_BATCH_SIZE columns, mmq for a type that it "
            "lacks), the existing rule decides, so do not sweep those cells. Build without "
            "GGML_CUDA_FORCE_CUBLAS. The variable is read once: use a process for each path. Fused products "
            "of one column do not pass here unless GGML_CUDA_DISABLE_FUSION=1.",
        ),
        "",
        "#include <cstdlib>",
        "#include <cstring>",
        "",
        *block(head, [*body, "return false;"]),
    ]
    return "\n".join(lines) + "\n"
