"""ggml's public C API through ctypes. Tensors, graphs, buffers and backends are opaque addresses."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.runners.ggml.files import BuildFiles

ToFloat = CFUNCTYPE(None, c_void_p, c_void_p, c_int64)
LogCallback = CFUNCTYPE(None, c_int, c_char_p, c_void_p)


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class TypeTraits(ctypes.Structure):
    _fields_ = (
        *(("type_name", c_char_p), ("blck_size", c_int64), ("blck_size_interleave", c_int64)),
        *(("type_size", c_size_t), ("is_quantized", c_bool), ("to_float", ToFloat), ("from_float", c_void_p)),
    )


class Feature(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


_P = c_void_p
# Each function's result and then its arguments, by its name without `ggml_`.
_BASE: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "commit": (c_char_p,),
    "log_set": (None, _P, _P),
    "init": (_P, InitParams),
    "free": (None, _P),
    "type_name": (c_char_p, c_int),
    "blck_size": (c_int64, c_int),
    "type_size": (c_size_t, c_int),
    "get_type_traits": (POINTER(TypeTraits), c_int),
    "quantize_requires_imatrix": (c_bool, c_int),
    "quantize_chunk": (c_size_t, c_int, _P, _P, c_int64, c_int64, c_int64, _P),
    "new_tensor_4d": (_P, _P, c_int, c_int64, c_int64, c_int64, c_int64),
    "mul_mat": (_P, _P, _P, _P),
    "mul_mat_id": (_P, _P, _P, _P, _P),
    "flash_attn_ext": (_P, _P, _P, _P, _P, _P, c_float, c_float, c_float),
    "flash_attn_ext_set_prec": (None, _P, c_int),
    "prec_set_acc": (c_bool, _P, c_int),
    "count_equal": (_P, _P, _P, _P),
    "view_4d": (_P, _P, _P, *[c_int64] * 4, *[c_size_t] * 4),
    "permute": (_P, _P, _P, c_int, c_int, c_int, c_int),
    "sub": (_P, _P, _P, _P),
    "sqr": (_P, _P, _P),
    "sum_rows": (_P, _P, _P),
    "new_graph_custom": (_P, _P, c_size_t, c_bool),
    "build_forward_expand": (None, _P, _P),
    "backend_dev_name": (c_char_p, _P),
    "backend_dev_description": (c_char_p, _P),
    "backend_dev_memory": (None, _P, _P, _P),
    "backend_dev_get_props": (None, _P, _P),
    "backend_dev_backend_reg": (_P, _P),
    "backend_dev_init": (_P, _P, c_char_p),
    "backend_dev_buffer_type": (_P, _P),
    "backend_reg_get_proc_address": (_P, _P, c_char_p),
    "backend_buft_alloc_buffer": (_P, _P, c_size_t),
    "backend_buft_get_alignment": (c_size_t, _P),
    "backend_buft_get_max_size": (c_size_t, _P),
    "backend_buft_get_alloc_size": (c_size_t, _P, _P),
    "backend_buft_is_host": (c_bool, _P),
    "backend_buffer_get_base": (_P, _P),
    "backend_buffer_set_usage": (None, _P, c_int),
    "backend_buffer_clear": (None, _P, ctypes.c_uint8),
    "backend_buffer_free": (None, _P),
    "backend_tensor_alloc": (c_int, _P, _P, _P),
    "backend_view_init": (c_int, _P),
    "backend_tensor_set": (None, _P, _P, c_size_t, c_size_t),
    "backend_tensor_get": (None, _P, _P, c_size_t, c_size_t),
    "backend_tensor_copy": (None, _P, _P),
    "backend_supports_op": (c_bool, _P, _P),
    "backend_graph_compute": (c_int, _P, _P),
}
_REGISTRY: dict[str, tuple[Any, ...]] = {
    "backend_load_all_from_path": (None, c_char_p),
    "backend_dev_count": (c_size_t,),
    "backend_dev_get": (_P, c_size_t),
}


class Api:
    """One build's functions, as attributes without `ggml_`. A process can hold only one build.

    Each is looked up when it is first used, so a build may lack those that the space does not need.
    """

    def __init__(self, files: BuildFiles) -> None:
        self._files, self._base = files, _load(files.base)

    def __getattr__(self, name: str) -> Any:
        if name not in _BASE and name not in _REGISTRY:
            raise AttributeError(name)
        path = self._files.base if name in _BASE else self._files.registry
        if (function := getattr(_load(path), f"ggml_{name}", None)) is None:
            raise AutotuneError(
                f"{path}: it has no ggml_{name}, which this space needs. Build a ggml of July 2025 or later."
            )
        function.restype, *arguments = (_BASE | _REGISTRY)[name]
        function.argtypes = arguments
        setattr(self, name, function)
        return function

    def has(self, name: str) -> bool:
        return hasattr(self._base, f"ggml_{name}")

    def load_backends(self) -> tuple[str, dict[str, str]]:
        """Register the build's backends. Return their log, and the cause for each that did not load."""
        log: list[bytes] = []
        callback = LogCallback(lambda _level, text, _data: log.append(text))
        self.log_set(callback, None)
        # Loaded first and by path, so that neither LD_LIBRARY_PATH nor the run path of a copied build can
        # put another build's library in their place.
        failures = {}
        for path in self._files.backends:
            try:
                ctypes.CDLL(str(path))
            except OSError as error:
                failures[path.name] = str(error)
        for folder in dict.fromkeys(path.parent for path in self._files.backends):
            self.backend_load_all_from_path(bytes(folder))
        self.backend_dev_count()
        self.log_set(None, None)
        return b"".join(log).decode(errors="replace"), failures


def _load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise AutotuneError(f"{path}: cannot load it: {error}.") from error
