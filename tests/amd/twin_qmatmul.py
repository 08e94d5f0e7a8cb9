"""A plan of `qmatmul` in the twin, against gguf's dequantisation in float64."""

from functools import cache

import gguf
import numpy as np

from autotune.family import Gemm, Target
from autotune.family.loading import Family
from autotune.family.sources import Sources
from autotune.shipped import KERNELS
from tests.twin.fenced import fenced
from tests.twin.host import Twin

FAMILY = Family(KERNELS / "qmatmul")
_SOURCES = Sources()
_twin = cache(Twin)


def block_weights(type_name):
    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[type_name.upper()]][0]


def errors(arch, compute_units, params, problem, edit=("", "")):
    """The normalised mean and peak square errors, and the kernels that ran. `edit` alters the sources."""
    target = Target("hip", arch, compute_units)
    plan, inputs = FAMILY.plan(problem, params, target), FAMILY.inputs(problem)
    sizes = {name: array.size_bytes for name, array in FAMILY.arrays(problem).items()} | dict(plan.scratch)
    memory = {name: fenced(size, 16) for name, size in sizes.items()}
    for name, block in memory.items():
        block[:] = inputs[name].expand().view(np.uint8).ravel() if name in inputs else 0xFF
    assert any(edit[0] in _SOURCES(kernel).text for kernel in plan.kernels), "the edit changes nothing"
    for step in plan.steps:
        if isinstance(step, Gemm):
            a, b = (
                memory[name].view(step.dtype).reshape(-1, step.k).astype(float) for name in (step.a, step.b)
            )
            memory[step.c].view(np.float32)[:] = (b @ a.T).ravel()
            continue
        text = _SOURCES(step.kernel).text.replace(*edit)
        twin = _twin(text, step.kernel.entry, arch, step.kernel.wave_size or target.wave_size)
        twin.run([_bytes_of(each, memory) for each in step.arguments], step.grid, step.block)

    weights = gguf.dequantize(inputs["w"].expand(), gguf.GGMLQuantizationType[problem["type"].upper()])
    expected = (inputs["x"].expand().astype(float) @ weights.astype(float).T).ravel()
    squares = (memory["y"].view(np.float32) - expected) ** 2 / np.mean(expected**2)
    return squares.mean(), squares.max(), [kernel.entry for kernel in plan.kernels]


class Runs:
    """For a `Worker` to host."""

    errors = staticmethod(errors)


def _bytes_of(argument, memory):
    if isinstance(argument, str):
        return np.uint64(memory[argument].ctypes.data).tobytes()
    return (np.int32(argument) if isinstance(argument, int) else argument).tobytes()
