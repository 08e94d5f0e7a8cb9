"""The Python module, with functions that put the kernels of any GiMMiK generator in the table's order."""

from autotune.errors import AutotuneError
from autotune.export import python
from autotune.export.request import Request

# How each axis is read from a generator.
_AXES = {
    "generator": "generator.platform",
    "dtype": "numpy.dtype(dtype).name",
    "m": "generator.m",
    "k": "generator.k",
    "n": "n",
    "nnz": "int(numpy.count_nonzero(a))",
    "density": "numpy.count_nonzero(a) / a.size",
    "unique_abs": "len(numpy.unique(abs(a)))",
    "k_used": "int(a.any(axis=0).sum())",
    "beta": "int(generator.beta != 0)",
    "aligned": "int(generator.aligne is not None and generator.aligne % 2 == 0)",
}

_FUNCTIONS = '''
BLAS = None


def ordered(generator, dtype, arch, n=None, **options):
    """Yield what `generator.kernels(dtype, **options)` does, best first, with `BLAS` where BLAS ranks.

    `n` is needed if the generator has none. A kernel is rendered only when its turn comes, and one that
    repeats an earlier source, or is known to be wrong for the operator, is skipped. Without a table for the
    arch and generator, the order is GiMMiK's.
    """
    seen = set()
    for choice in _choices(generator, dtype, arch, n, options):
        if choice is BLAS:
            yield BLAS
        elif (source := choice[0]()) not in seen:
            seen.add(source)
            yield source, choice[1]


def use_blas(generator, dtype, arch, n=None, **options):
    """Whether BLAS should run in place of any kernel. Arguments as for `ordered`."""
    return _choices(generator, dtype, arch, n, options)[0] is BLAS


def _choices(generator, dtype, arch, n, options):
    import copy

    import numpy

    a, n = generator.A, n or generator.n
    if n is None:
        raise ValueError("the generator has no n, so pass n=")
    deferring = copy.copy(generator)
    deferring._render_kernel = lambda *arguments: lambda: generator._render_kernel(*arguments)
    # With beta 1, GiMMiK 4.0's PTX kernels that split k and preload c add another row's sum to an empty row.
    at_risk = generator.platform == "ptx" and generator.beta == 1 and not a.any(axis=1).all()
    offered = {{}}
    for render, meta in deferring.kernels(dtype, **options):
        width = meta.get("width", 1)
        name = meta.get("variant") or meta["tplname"] + (f"/w{{width}}" if width > 1 else "")
        if at_risk and name.startswith("cstream-ksplit") and "/preload-c/" in name:
            continue
        offered[name if name in VARIANTS else f"{{generator.platform}}/{{name}}"] = render, meta
    if {{arch, arch.partition(":")[0]}}.isdisjoint(ARCHS) or offered.keys().isdisjoint(VARIANTS):
        return [*offered.values(), BLAS]
    ranked = ranking(
        arch,
{axes}
        available={{*offered, "blas"}},
    )
    # A kernel that the table knows and does not rank has failed there, or repeats another.
    names = dict.fromkeys([*ranked, "blas", *(name for name in offered if name not in VARIANTS)])
    return [offered.get(name, BLAS) for name in names]
'''


def render(request: Request) -> str:
    for axis in request.axes:
        if axis.name not in _AXES:
            raise AutotuneError(
                f"A GiMMiK generator cannot tell the table's axis {axis.name}, only {', '.join(_AXES)}. "
                f"Fit with --ignore {axis.name}, or export with --format python."
            )
    axes = "\n".join(f"        {_AXES[axis.name]}," for axis in request.axes)
    return f"{python.render(request)}{_FUNCTIONS.format(axes=axes)}"
