"""How far a right product may be off, given how ggml's paths sum on the device."""

from autotune.space.catalogue import arch_facts

# Covers the activations' quantisation to 8 bits. ggml's own tests allow a product the same.
_LEAST = 5e-4
# The mean square of the relative error of one rounding to f16, over values spread evenly on a log scale.
_F16_ROUNDING = 4.3e-8
# A few distinct outputs can be this many times the expected error off by chance.
_MARGIN = 2
# A matrix instruction adds this many products before it rounds.
_MATRIX_DEPTH = 16


def default_tolerance(arch: str, on_host: bool, type_name: str, terms: int) -> float:
    """Return the normalised mean square error allowed for sums of `terms` products.

    ggml's BLAS path sums in f16, except on CDNA, RDNA4 and Volta and for weights in f32 or bf16. Each
    rounding adds an error in proportion to the partial sum, whose mean square is half the result's.
    """
    facts = arch_facts(arch)
    sums_in_f32 = facts["arch.family"] == "cdna" or facts["arch.generation"] == "rdna4" or arch == "sm_70"
    if on_host or sums_in_f32 or type_name.lower() in ("f32", "bf16"):
        return _LEAST
    roundings = terms / (_MATRIX_DEPTH if facts["arch.matrix_f16"] else 1)
    return max(_LEAST, _MARGIN * _F16_ROUNDING * roundings / 2)
