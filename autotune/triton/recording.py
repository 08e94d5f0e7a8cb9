"""Recording the launches of a `@triton.autotune` kernel in the user's own run."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any, Self

from autotune.arguments import checked
from autotune.errors import AutotuneError, suggest
from autotune.export.triton import DTYPES, config_parameters, key_value
from autotune.runners.python.arrays import is_tensor, layout_of, map_leaves
from autotune.runners.python.triton.pickling import dumps
from autotune.triton.replay import Launch, LaunchPickler, launch_with
from autotune.triton.tensors import TensorRecord


class TritonRecording:
    """The launches of one kernel while a `with` block ran. It can be entered again, to add more."""

    def __init__(self, kernel: Any, keys: Sequence[str] | None) -> None:
        while not hasattr(kernel, "early_config_prune"):
            if not hasattr(kernel, "fn"):
                raise AutotuneError(
                    "record_triton takes the kernel that @triton.autotune decorates, not the function that "
                    "launches it. For a kernel without that decorator, write a space for the Python runner."
                )
            kernel = kernel.fn
        self._tuner, self.name = kernel, kernel.base_fn.__name__
        for key in sorted(set(keys or ()) - set(kernel.arg_names)):
            raise AutotuneError(f"{self.name} has no argument {key!r}. {suggest(key, kernel.arg_names)}")
        # Triton ignores a key that names no argument.
        own = [key for key in kernel.keys if key in kernel.arg_names]
        self.keys = list(dict.fromkeys([*(own if keys is None else keys), DTYPES]))
        self._launches: dict[tuple[Any, ...], Launch] = {}
        self._records: dict[str, TensorRecord] = {}
        self._numbers = {_identity(each): at for at, each in reversed(list(enumerate(kernel.configs)))}
        self._replaced: list[Any] = []

    @property
    def counts(self) -> dict[tuple[Any, ...], int]:
        """The number of launches of each problem, which has a value for each of `keys`."""
        return {key: launch.count for key, launch in self._launches.items()}

    def __repr__(self) -> str:
        return f"<{sum(self.counts.values())} launches of {self.name}, in {len(self._launches)} problems>"

    def __enter__(self) -> Self:
        self._replaced.append(vars(self._tuner).get("run"))
        self._tuner.run = self._run
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        del self._tuner.run
        if earlier := self._replaced.pop():
            self._tuner.run = earlier

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        """Launch with the first configuration that runs, since benchmarking them all is what takes hours."""
        import torch
        from triton.compiler.errors import CompileTimeAssertionFailure
        from triton.runtime.errors import OutOfResources, PTXASError

        tuner = self._tuner
        positional = dict(zip(tuner.arg_names, args, strict=False))
        named = positional | {name: each for name, each in kwargs.items() if name in tuner.arg_names}
        options = {name: each for name, each in kwargs.items() if name not in named}
        key = tuple(self._value(named, each) for each in self.keys)
        # Pruning may read arguments that are no keys, so each launch is pruned as it comes.
        configs = tuner.configs
        if tuner.early_config_prune:
            configs = tuner.early_config_prune(configs, positional, **kwargs)
        launch = self._launches.get(key)
        # Values cannot be read while a graph is captured. A warm-up run before the capture records them.
        capturing = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
        if launch is None and not (capturing or options.get("warmup")):
            launch = self._record(named, options, configs)
        failure: Exception = AutotuneError(f"The early_config_prune of {self.name} left no configuration.")
        for config in configs:
            try:
                result = launch_with(tuner.fn, config, named, options)
            except (OutOfResources, CompileTimeAssertionFailure, PTXASError) as error:
                failure = error
                continue
            if launch is not None:
                if not launch.count:
                    launch.trusted, self._launches[key] = self._number(config), launch
                launch.count += 1
            return result
        raise failure

    def _value(self, named: dict[str, Any], key: str) -> Any:
        value = key_value(self._tuner.base_fn, named, key)
        if is_tensor(value):
            raise AutotuneError(f"The key {key} of {self.name} is a tensor. Pass keys=[...] without it.")
        return value

    def _record(self, named: dict[str, Any], options: dict[str, Any], configs: list[Any]) -> Launch:
        seen: dict[tuple[Any, ...], TensorRecord] = {}

        def recorded(_: str, value: Any) -> Any:
            if not is_tensor(value):
                return value
            # One tensor that is passed twice stays one.
            if (place := (value.data_ptr(), *layout_of(value))) not in seen:
                record = TensorRecord(value)
                shared = self._records.setdefault(record.digest, record)
                seen[place] = record if shared in seen.values() else shared
            return seen[place]

        allowed = frozenset(map(self._number, configs)) if self._tuner.early_config_prune else None
        # The grid's function is pickled now, because the variables that it reads will change.
        return Launch(map_leaves(recorded, named), pickled(options, f"the grid of {self.name}"), allowed)

    def _number(self, config: Any) -> int:
        if (number := self._numbers.get(_identity(config))) is None:
            raise AutotuneError(
                f"The early_config_prune of {self.name} made a configuration that is not among the kernel's "
                f"own: {config}. List it in `configs`."
            )
        return number


def _identity(config: Any) -> frozenset[tuple[str, Any]]:
    return frozenset(config_parameters(config).items())


def pickled(value: object, what: str) -> bytes:
    try:
        return dumps(value, LaunchPickler)
    except Exception as error:
        raise AutotuneError(
            f"{what.capitalize()} cannot be sent to a worker process: {error}. Let it refer only to numbers, "
            "tensors, functions and modules."
        ) from error


@checked
def record_triton(kernel: Any, *, keys: Sequence[str] | None = None) -> TritonRecording:
    """Return a context in which a `@triton.autotune` kernel's launches are recorded, and not benchmarked.

    `keys` are the arguments that tell problems apart, by default those of the decorator.
    """
    return TritonRecording(kernel, keys)
