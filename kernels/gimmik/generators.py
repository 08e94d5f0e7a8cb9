"""One named kernel from one of GiMMiK's generators, called as PyFR calls them."""

import hashlib
import importlib
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.family import Generated, Kernel, Problem, Target

_ENTRY = "gimmik_mm"
# For each generator: its class, the kind of device, and the suffix of its sources.
_GENERATORS = {
    "c": ("CMatMul", "cpu", ".c"),
    "cuda": ("CUDAMatMul", "cuda", ".cu"),
    "hip": ("HIPMatMul", "hip", ".hip"),
    "ptx": ("PTXMatMul", "cuda", ".ptx"),
}


@dataclass(frozen=True)
class _Request:
    """Everything that determines a kernel's source text."""

    generator: str
    name: str
    operator: Any
    dtype: str
    beta: int
    aligned: int
    # None where it is an argument of the kernel.
    n: int | None
    arch: str
    wave_size: int


def generated(problem: Problem, name: str, target: Target) -> tuple[Kernel, list[str], dict[str, Any]]:
    """Return the kernel, the names of its arguments, and its grid and block."""
    generator, n = problem["generator"], problem["n"]
    _, kind, suffix = _GENERATORS[generator]
    if kind != target.kind:
        raise AutotuneError(f"The {generator} generator does not write for {target.arch}.")
    request = _Request(
        generator,
        name,
        operator=problem["operator"],
        dtype=problem["dtype"],
        beta=problem["beta"],
        aligned=problem["aligned"],
        n=n if kind == "cuda" else None,
        arch=target.arch,
        wave_size=target.wave_size,
    )
    source = Generated(name.replace("/", "-") + suffix, write, (request,), _release())
    return Kernel(source, _ENTRY), *_call(request, n)


def write(request: _Request) -> str:
    _keep_templates()
    *_, render = _offered(request)
    return render().replace("__global__", 'extern "C" __global__')


def name_of(meta: dict[str, Any]) -> str:
    """Return a kernel's name. The CUDA and C generators give none, so it is made from the template's."""
    width = meta.get("width", 1)
    return meta.get("variant") or meta["tplname"] + (f"/w{width}" if width > 1 else "")


@lru_cache(maxsize=1 << 15)
def _call(request: _Request, n: int) -> tuple[list[str], dict[str, Any]]:
    product, meta, _ = _offered(request)
    return meta["args"], product.launch_config(meta, n)


@lru_cache(maxsize=4)
def _product(generator: str, operator: Any, beta: int, aligned: int, n: int | None) -> Any:
    kind = getattr(_package(), _GENERATORS[generator][0])
    return kind(operator.matrix, beta=float(beta), aligne=2 if aligned else None, n=n, ldb=n, ldc=n)


def _offered(request: _Request) -> tuple[Any, dict[str, Any], Callable[[], str]]:
    product = copy(_product(request.generator, request.operator, request.beta, request.aligned, request.n))
    options: dict[str, Any] = {}
    if request.generator == "hip":
        options = {"gcn_arch": request.arch, "warp_size": request.wave_size}
    elif request.generator != "c":
        options = {"compute_capability": divmod(int(request.arch.removeprefix("sm_").rstrip("af")), 10)}

    # GiMMiK prepares and renders each kernel as it yields it. Defer that, to render only the one wanted.
    render, configuration = product._render_kernel, product._get_config
    product._render_kernel = lambda *arguments: partial(render, *arguments)
    product._get_config = lambda key: _narrowed(configuration(key), request.name)
    for deferred, meta in product.kernels(request.dtype, _ENTRY, **options):
        if name_of(meta) == request.name:
            return product, meta, deferred
    raise AutotuneError(
        f"GiMMiK {_package().__version__} offers no {request.generator} kernel {request.name} here. "
        "Narrow the variant's `requires`."
    )


def _narrowed(configuration: dict[str, Any], name: str) -> dict[str, Any]:
    return {
        **configuration,
        "kernels": [each for each in configuration["kernels"] if each["variant"] == name],
    }


@cache
def _package() -> Any:
    try:
        package = importlib.import_module("gimmik")
    except ImportError:
        package = None
    if not hasattr(package, "PTXMatMul"):
        raise AutotuneError("GiMMiK 4 is missing. Run: pip install 'dispatch-autotune[gimmik]'")
    return package


@cache
def _keep_templates() -> None:
    """Cache GiMMiK's compiled templates. Compiling them again takes longer than building a small kernel."""
    lookup = _package().base._PlatformTemplateLookup
    read = lookup.get_template
    kept = cache(lambda platform, name: read(lookup(platform), name))
    lookup.get_template = lambda self, name: kept(self.platform, name)


@cache
def _release() -> str:
    """Return a digest of the package's files, so that an edited template is compiled and timed again."""
    files = sorted(Path(_package().__file__).parent.rglob("*"))
    texts = (each.read_bytes() for each in files if each.suffix in (".py", ".mako", ".json"))
    return hashlib.sha256(b"\0".join(texts)).hexdigest()
