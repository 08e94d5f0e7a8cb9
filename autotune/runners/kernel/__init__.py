"""The runner for kernel sources: a family's plans, compiled and timed on a device."""

from autotune.runners.plugin import RunnerPlugin, deferred

open_runner = deferred(f"{__name__}.runner:KernelRunner")

PLUGINS = (
    RunnerPlugin(
        name="kernel",
        open=lambda space, device: open_runner(space, device),
        options=f"{__name__}.options:Options",
        ragged_axes=lambda space: space.axis_names,
        compiles_kernels=True,
        hasher=deferred(f"{__name__}.options:hasher_of"),
    ),
)
