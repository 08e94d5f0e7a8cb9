"""The space, its operators by name, and GiMMiK's generators called directly."""

from functools import cache

import gimmik
import numpy as np

from autotune.family import Target
from autotune.shipped import KERNELS
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space
from autotune.space.operators import read_operators

SPACE = load_space("gimmik")
OPERATORS = {each.name: each for each in read_operators(KERNELS / "gimmik" / "operators")}
GENERATORS = {
    "c": gimmik.CMatMul,
    "cuda": gimmik.CUDAMatMul,
    "hip": gimmik.HIPMatMul,
    "ptx": gimmik.PTXMatMul,
}


def problem_of(operator, generator, dtype="float64", beta=0, aligned=1, n=512):
    given = {"generator": generator, "dtype": dtype, "beta": beta, "aligned": aligned, "n": n}
    return {**OPERATORS[operator].axes, **given, "operator": OPERATORS[operator]}


def row_of(problem):
    return tuple(problem[name] for name in SPACE.axis_names)


def target_of(arch):
    return Target({"sm": "cuda", "gf": "hip"}.get(arch[:2], "cpu"), arch)


@cache
def conditions_on(arch):
    return Conditions(SPACE, arch_facts(arch), {})


def kernels_for(problem, arch):
    """The space's variants but BLAS."""
    conditions = conditions_on(arch)
    return [each for each in SPACE.variants[1:] if conditions.admits(each, row_of(problem))]


def generator_of(problem, rendering=False):
    n, aligne = problem["n"], 2 if problem["aligned"] else None
    made = GENERATORS[problem["generator"]](
        problem["operator"].matrix, float(problem["beta"]), aligne, n, n, n
    )
    if not rendering:
        made._render_kernel = lambda dtype, template, arguments: object()
    return made


def options_for(arch):
    return {"compute_capability": divmod(int(arch[3:]), 10)} if arch.startswith("sm_") else {}


def name_of(generator, meta):
    return f"{generator}/{meta.get('variant') or meta['tplname'] + '/w2' * (meta.get('width') == 2)}"


def yielded(made, problem, arch):
    kernels = made.kernels(np.dtype(problem["dtype"]), **options_for(arch))
    return [name_of(problem["generator"], meta) for _, meta in kernels]
