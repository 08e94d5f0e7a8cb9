"""The runner for any benchmark command that reports a time."""

from autotune.runners.plugin import RunnerPlugin, deferred

PLUGINS = (
    RunnerPlugin(
        name="command",
        open=deferred(f"{__name__}.runner:CommandRunner"),
        options=f"{__name__}.options:Options",
        with_builds=deferred(f"{__name__}.options:with_builds"),
        with_model=deferred(f"{__name__}.models:with_model"),
        with_axes=deferred(f"{__name__}.optional_axes:with_axes"),
        check_device=deferred(f"{__name__}.hardware:check_device"),
        shared_paths=lambda space: space.runner.get("builds", {}) | space.runner.get("models", {}),
        ragged_axes=deferred(f"{__name__}.options:ragged_axes"),
        runs_ggml=lambda space: "list_devices" in space.runner,
    ),
)
