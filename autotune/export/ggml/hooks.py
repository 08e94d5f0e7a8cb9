"""The functions in which ggml chooses a kernel, as read at d99724f2: what each sees, and where lines go."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

_CUDA = "ggml-cuda/ggml-cuda.cu"
# The largest batch for which each path has a kernel.
LARGEST_BATCH = {"mmvq": 8, "mmvf": 8, "mmf": 16}


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where lines go. `pattern` matches once in `file`, and ends in the line that they follow."""

    file: str
    pattern: str
    # The same for a person.
    where: str
    # The C for each axis or expression of axes that the place sees.
    spelling: Mapping[str, str]
    # What must hold besides the test of the arch, to keep to the kind of problem that was measured.
    conditions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Wrapper(Place):
    """A new function above the line that `pattern` matches, for a rule that reads what ggml's cannot see."""

    name: str
    # The call that it falls back to.
    fallback: str
    # Patterns for the calls that it replaces, and the text round its own call.
    calls: Mapping[str, str]
    # The macro that switches its rule off.
    unless: str = ""


@dataclass(frozen=True, kw_only=True)
class Hook:
    """One function. Those of one operation are listed in the order in which ggml asks them."""

    function: str
    place: Place
    wrapper: Wrapper | None = None
    # The path that it says yes or no to, or else what it returns for each path.
    path: str = ""
    returns: Mapping[str, str] = field(default_factory=dict)
    # A condition under which the existing code is known to return this.
    usual: tuple[str, str] | None = None
    # Whether it returns the path's largest batch, which may only be lowered.
    is_limit: bool = False


def _after(function: str, line: str) -> str:
    """Return the pattern from a function's head to the first line inside it that `line` matches."""
    return rf"^[a-z][\w ]* {function}\([^;{{]*\{{\n(?:(?!\}}).*\n)*?{line}"


def _before(function: str, line: str) -> str:
    return _after(function, rf"(?={line})")


_DENSE = Wrapper(
    file=_CUDA,
    pattern=r"^static void ggml_cuda_mul_mat\(.*\{$",
    where="above ggml_cuda_mul_mat",
    spelling={"type": "src0->type", "m": "src0->ne[1]", "k": "src0->ne[0]", "n": "ne11"},
    conditions=("dst->ne[2] == 1", "dst->ne[3] == 1"),
    name="",
    fallback="",
    calls={},
)
_EXPERTS = replace(
    _DENSE,
    pattern=r"^(?://.*\n)*static bool ggml_cuda_mul_mat_id_needs_sync\(.*\{$",
    where="above ggml_cuda_mul_mat_id_needs_sync",
    spelling={**_DENSE.spelling, "n": "ne12", "experts": "src0->ne[2]", "experts_used": "dst->ne[1]"},
    conditions=(),
)
_MMQ = Place(
    file="ggml-cuda/mmq.cu",
    pattern=_before("ggml_cuda_should_use_mmq", r" +if \(turing_mma_available\(cc\)\)"),
    where="in ggml_cuda_should_use_mmq, before the test of turing_mma_available",
    spelling={"type": "type", "n": "ne11"},
    conditions=("n_experts == 0",),
)
# On AMD cards the lines go further down, so that GGML_CUDA_FORCE_MMQ keeps its effect.
MMQ_ON_AMD = {
    "pattern": _before("ggml_cuda_should_use_mmq", r" +if \(amd_mfma_available\(cc\)\)"),
    "where": "in ggml_cuda_should_use_mmq, before the test of amd_mfma_available",
}
_FLOAT_AXES = {"type": "type", "m": "src0_ne[1]", "k": "src0_ne[0]"}
_UNBATCHED = ("src0_ne[2] == 1", "src0_ne[3] == 1")

QUANTISED = (
    Hook(
        function="ggml_cuda_should_use_mmvq",
        path="mmvq",
        usual=("n > 8", "false"),
        place=Place(
            file="ggml-cuda/mmvq.cu",
            pattern=_after("ggml_cuda_should_use_mmvq", r" +if \(!ggml_is_quantized\(type\)\) \{\n.*\n +\}$"),
            where="in ggml_cuda_should_use_mmvq, after the test of ggml_is_quantized",
            spelling={"type": "type", "n": "ne11"},
        ),
        wrapper=replace(
            _DENSE,
            name="ggml_cuda_mul_mat_use_mmvq",
            fallback="ggml_cuda_should_use_mmvq(src0->type, cc, ne11)",
            calls={r"ggml_cuda_should_use_mmvq\(src0->type, cc, ne11\)": "{}"},
        ),
    ),
    Hook(
        function="ggml_cuda_should_use_mmq",
        path="mmq",
        usual=("n <= 8", "true"),
        place=_MMQ,
        wrapper=replace(
            _DENSE,
            name="ggml_cuda_mul_mat_use_mmq",
            fallback="ggml_cuda_should_use_mmq(src0->type, cc, ne11, /*n_experts =*/ 0)",
            calls={r"ggml_cuda_should_use_mmq\(src0->type, cc, ne11, [^()]*\)": "{}"},
            unless="GGML_CUDA_FORCE_CUBLAS",
        ),
    ),
)
FLOAT = (
    Hook(
        function="ggml_cuda_should_use_mmvf",
        path="mmvf",
        usual=("n > 8", "false"),
        place=Place(
            file="ggml-cuda/mmvf.cu",
            pattern=_before("ggml_cuda_should_use_mmvf", r" +switch \(type\)"),
            where="in ggml_cuda_should_use_mmvf, before the switch on the type",
            spelling={**_FLOAT_AXES, "n": "ne11"},
            conditions=_UNBATCHED,
        ),
    ),
    Hook(
        function="ggml_cuda_should_use_mmf",
        path="mmf",
        usual=("n > 16", "false"),
        place=Place(
            file="ggml-cuda/mmf.cu",
            pattern=_before("ggml_cuda_should_use_mmf", r" +if \(mul_mat_id\)"),
            where="in ggml_cuda_should_use_mmf, before the test of mul_mat_id",
            spelling={**_FLOAT_AXES, "n": "src1_ncols"},
            conditions=("!mul_mat_id", *_UNBATCHED),
        ),
    ),
)
# ggml_cuda_mul_mat_id and ggml_cuda_mul_mat_id_needs_sync must agree, so a wrapper replaces a call in each.
EXPERTS = (
    Hook(
        function="get_mmvq_mmid_max_batch",
        path="mmvq",
        usual=("n > 8", "false"),
        is_limit=True,
        place=Place(
            file="ggml-cuda/mmvq.cu",
            pattern=r"^int get_mmvq_mmid_max_batch\(.*\{$",
            where="at the top of get_mmvq_mmid_max_batch",
            spelling={"type": "type"},
        ),
        wrapper=replace(
            _EXPERTS,
            name="ggml_cuda_mul_mat_id_use_mmvq",
            fallback="ne12 <= get_mmvq_mmid_max_batch(src0->type, cc)",
            calls={
                r"dst->ne\[2\] <= get_mmvq_mmid_max_batch\(src0->type, cc\)": "{}",
                r"const int mmvq_mmid_max = .*;\n +if \(ne2 <= mmvq_mmid_max\)": "if ({})",
            },
        ),
    ),
    Hook(
        function="ggml_cuda_should_use_mmq",
        path="mmq",
        usual=("n <= 8", "true"),
        place=replace(
            _MMQ, spelling={**_MMQ.spelling, "experts": "n_experts"}, conditions=("n_experts > 0",)
        ),
        wrapper=replace(
            _EXPERTS,
            name="ggml_cuda_mul_mat_id_use_mmq",
            fallback="ggml_cuda_should_use_mmq(src0->type, cc, ne12, /*n_experts =*/ src0->ne[2])",
            calls={
                r"ggml_cuda_should_use_mmq\(src0->type, cc, src1->ne\[2\], [^()]*\)": "{}",
                r"ggml_cuda_should_use_mmq\(src0->type, cc, ne12, [^()]*ne02\)": "{}",
            },
            unless="GGML_CUDA_FORCE_CUBLAS",
        ),
    ),
)
ATTENTION = (
    Hook(
        function="ggml_cuda_get_best_fattn_kernel",
        returns={
            "vec": "BEST_FATTN_KERNEL_VEC",
            "tile": "BEST_FATTN_KERNEL_TILE",
            "mma": "BEST_FATTN_KERNEL_MMA_F16",
        },
        place=Place(
            file="ggml-cuda/fattn.cu",
            pattern=r"^ +const bool can_use_vector_kernel = .*;\n\n?",
            where="in ggml_cuda_get_best_fattn_kernel, after can_use_vector_kernel is defined",
            spelling={
                **{"type": "K->type", "head_size": "Q->ne[0]", "heads": "Q->ne[2]", "kv_heads": "K->ne[2]"},
                **{"kv": "K->ne[1]", "n": "Q->ne[1]", "heads // kv_heads": "gqa_ratio"},
                **{name: name for name in ("can_use_vector_kernel", "gqa_opt_applies")},
            },
            # Head sizes 40 and 72, the only ones that are no multiple of 16, have just the tile kernel.
            conditions=("K->type == V->type", "Q->ne[3] == 1", "Q->ne[0] % 16 == 0"),
        ),
    ),
)
VULKAN = (
    Hook(
        function="ggml_vk_should_use_mmvq",
        returns={"mmvq": "true", "dmmv": "false"},
        place=Place(
            file="ggml-vulkan/ggml-vulkan.cpp",
            pattern=_after("ggml_vk_should_use_mmvq", r".*mmvq_mode == -1\) \{\n.*\n +\}\n\n?"),
            where="in ggml_vk_should_use_mmvq, after the tests of mmvq_mode",
            # Its sizes are 32 bits wide, and a product of them is not.
            spelling={"type": "src0_type", "m": "int64_t(m)", "k": "k", "n": "n"},
        ),
    ),
)


def possible(path: str, hooks: tuple[Hook, ...], arch: str) -> str:
    """Return the condition under which a path can run, beyond what ggml tests before the inserted lines."""
    mma = "head_size <= 256" if arch.startswith("gfx9") else "True"
    if arch.startswith("gfx1"):
        mma = "head_size <= 128 and gqa_opt_applies and heads % (2 * kv_heads) == 0"
    limits = {name: f"n <= {most}" for name, most in LARGEST_BATCH.items()}
    limits |= {"vec": "can_use_vector_kernel", "mma": mma}
    return "True" if hooks is VULKAN else limits.get(path, "True")
