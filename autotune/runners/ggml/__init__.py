"""The runner for existing builds of ggml, which it drives through their public C API."""

from autotune.runners.plugin import RunnerPlugin, deferred

PLUGINS = (
    RunnerPlugin(
        name="ggml",
        open=deferred(f"{__name__}.runner:GgmlRunner"),
        options=f"{__name__}.options:Options",
        with_builds=deferred(f"{__name__}.options:with_builds"),
        shared_paths=lambda space: space.runner.get("builds", {}),
        ragged_axes=lambda space: {"m", "k", "n"},
        runs_ggml=lambda space: True,
    ),
)
