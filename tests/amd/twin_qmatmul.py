"""A plan of `qmatmul` in the twin, against gguf's dequantisation in float64."""

import gguf
import numpy as np

from tests.twin import plans

FAMILY = plans.family("qmatmul")


def block_weights(type_name):
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[type_name.upper()]][0]


def block_bytes(type_name):
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[type_name.upper()]][1]


def errors(arch, compute_units, params, problem, edit=("", "")):
    """The normalised mean and peak square errors, and the kernels that ran. `edit` alters the sources."""
    inputs = plans.whole_inputs("qmatmul", problem)
    found = plans.run("qmatmul", problem, params, arch, compute_units, edit, inputs)["y"]
    weights = gguf.dequantize(inputs["w"], gguf.GGMLQuantizationType[problem["type"].upper()])
    expected = inputs["x"].astype(float) @ weights.astype(float).T
    squares = (found - expected) ** 2 / np.mean(expected**2)
    kernels = FAMILY.plan(problem, params, plans.target_of(arch, compute_units)).kernels
    return squares.mean(), squares.max(), [kernel.entry for kernel in kernels]


class Runs:
    """For a `Worker` to host."""

    errors = staticmethod(errors)
