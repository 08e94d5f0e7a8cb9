"""ggml's tensor types, and the main tensor type of each model file type.

The names are those of ggml at d99724f2. The mapping is the default type that llama.cpp's quantiser gives
each file type.
"""

import re

TENSOR_TYPES = (
    *("f64", "f32", "f16", "bf16", "i8", "i16", "i32", "i64", "mxfp4", "nvfp4", "tq1_0", "tq2_0"),
    *("q1_0", "q2_0", "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q8_1"),
    *("q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "q8_K"),
    *("iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s", "iq4_nl", "iq4_xs"),
)
# File types that are not mostly the tensor type of the same name.
_MIXES = {
    **{f"Q{bits}_K_{size}": f"q{bits}_K" for bits in "2345" for size in "SML"},
    **{"IQ2_S": "iq2_xs", "IQ2_M": "iq2_s", "IQ3_XS": "iq3_s", "IQ3_M": "iq3_s", "MXFP4_MOE": "mxfp4"},
}
_BY_UPPER = {name.upper(): name for name in TENSOR_TYPES}
_DESCRIPTION = re.compile(
    r"(?:(?P<model>.*?)\s+)??(?:all\s+|mostly\s+)?(?P<type>[it]?q\d\w*|b?f16|f32|[mn][xv]fp4\w*)"
    r"(?P<mix>\s+(?:mix|moe))?"
    r"(?:\s+[-\u2013]\s+(?:(?P<size>small|medium|large)|[\d.]+ bpw.*?))?(?:\s+\(guessed\))?",
    re.IGNORECASE,
)


def tensor_type(name: str) -> str | None:
    """Return ggml's spelling of a tensor type, or None if there is no such type."""
    return _BY_UPPER.get(name.upper())


def main_type(file_type: str) -> str | None:
    """Return the type of most tensors in a model file of this type, such as `Q4_K_M`."""
    return _MIXES.get(file_type.upper()) or tensor_type(file_type)


def split_description(text: str) -> tuple[str, str] | None:
    """Return a model and its file type: `llama 8B Q4_K - Medium` gives `llama 8B` and `Q4_K_M`."""
    match = _DESCRIPTION.fullmatch(" ".join(text.replace("(guessed) ", "").split()))
    if not match:
        return None
    name = match["type"].upper() + (f"_{match['size'][0].upper()}" if match["size"] else "")
    if match["mix"]:
        name = "IQ3_M" if name == "IQ3_S" else f"{name}_MOE"
    return match["model"] or "", name
