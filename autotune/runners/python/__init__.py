"""The runner for Python functions on NumPy arrays or PyTorch tensors, and for Triton's kernels."""

from autotune.runners.plugin import RunnerPlugin, deferred

open_runner = deferred(f"{__name__}.runner:PythonRunner")

PLUGINS = (
    RunnerPlugin(
        name="python",
        open=lambda space, device: open_runner(space, device),
        options=f"{__name__}.options:Options",
        shared_paths=deferred(f"{__name__}.options:shared_paths"),
    ),
)
