"""The environment variables that bear on ggml's times."""

import os
from collections.abc import Mapping

from autotune.space.model import Timing

_STEERING = ("GGML_", "ROCBLAS_", "HIPBLASLT_", "CUBLAS_", "HSA_OVERRIDE_", "CUDA_LAUNCH_BLOCKING")
# Without these, idle threads spin for up to 200 ms after each graph, and the next variant must wait them out.
_SHORT_SPINS = {"KMP_BLOCKTIME": "2", "OPENBLAS_THREAD_TIMEOUT": "22"}


def steering_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in sorted(environment.items()) if name.startswith(_STEERING)}


def worker_environment(timing: Timing) -> dict[str, str]:
    added = {name: value for name, value in _SHORT_SPINS.items() if name not in os.environ}
    # ggml would otherwise start a debugger when it aborts.
    added["GGML_NO_BACKTRACE"] = "1"
    return added | ({"GGML_CUDA_DISABLE_GRAPHS": "1"} if timing.launch == "plain" else {})
