"""The driver's side of the ggml runner: a worker for each variant, all timing a problem the same way."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count

from autotune.devices.locking import normal_address
from autotune.devices.protocol import Sensors
from autotune.errors import AutotuneError, suggest
from autotune.results.model import Row, Status
from autotune.runners.builds import TIE, Twins, build_of
from autotune.runners.card import Card, address_of
from autotune.runners.ggml.backend import Identity
from autotune.runners.ggml.bench import Bench, Checked, Settings
from autotune.runners.ggml.environment import steering_variables, worker_environment
from autotune.runners.ggml.files import BuildFiles
from autotune.runners.ggml.operations import OPERATIONS
from autotune.runners.ggml.options import Params, options_of, params_of
from autotune.runners.ggml.sensors import open_sensors
from autotune.runners.ggml.tensor_types import TensorType, find_types
from autotune.runners.protocol import CellError, OnProgress, Runner, Sample, Setup
from autotune.runners.worker import Worker
from autotune.space.model import Space, VariantSpec
from autotune.table.values import problem_text

# Making the operands is our Python, not a kernel that may hang.
_LOAD_LIMIT_S = 600
# A sample of the fastest variant lasts about this long, so that submitting it and waiting cost little.
_GPU_SAMPLE_US = 600
_HOST_SAMPLE_US = 2000


@dataclass(frozen=True)
class _Variant:
    params: Params
    files: BuildFiles
    worker: Worker


class GgmlRunner(Runner):
    def __init__(self, space: Space, device: str | None) -> None:
        self._space, self._device, self._options = space, device, options_of(space)
        self._operation = OPERATIONS[self._options.operation]
        self._threads = self._options.threads or cpu_count(only_physical_cores=True)
        self._files: dict[Path, BuildFiles] = {}
        self._types: dict[Path, dict[str, TensorType]] = {}
        self._sought = {
            str(each).lower() for axis in space.axes if axis.name == "type" for each in axis.values
        }
        self._variants: dict[str, _Variant] = {}
        self._identities: dict[str, Identity] = {}
        self._twins = Twins(self._twin_key)
        self._pool = ThreadPoolExecutor()
        self._cards: dict[str, Card] = {}
        try:
            for variant in space.variants:
                self._variant(variant)
            list(self._pool.map(self._identity, space.variants))
            self._main = self._main_device()
            self._address = self._hold_cards()
            self._read_sensors, driver = open_sensors(self._main)
            self.setup = self._describe(driver)
        except BaseException:
            self.close()
            raise

    def validate(self, problems: Sequence[Row]) -> None:
        self._seek({str(self._space.problem(row)["type"]) for row in problems})
        known = {
            name: each for types in self._types.values() for name, each in types.items() if each.convertible
        }
        for row in problems:
            name, sizes = self._split(row)
            if name not in known:
                hint = suggest(name, [each.name for each in known.values()])
                raise AutotuneError(f"No build has weights of the type {name!r}. {hint} Use --set type=...")
            flaw = self._operation.flaw(sizes, known[name])
            need_bytes = self._operation.need_bytes(sizes, known[name]) * len(self._variants)
            if not flaw and need_bytes > self._main.memory_bytes:
                flaw = (
                    f"its variants need {need_bytes / 2**30:,.1f} GiB together, and {self._main.card} has "
                    f"{self._main.memory_bytes / 2**30:,.1f} GiB of memory"
                )
            if flaw:
                problem = problem_text(self._space.problem(row))
                raise AutotuneError(f"{problem}: {flaw}. Choose other values with --set.")

    def source_hash(self, variant: VariantSpec, problems: Sequence[Row]) -> str:
        params, identity = self._variant(variant).params, self._identity(variant)
        backend = identity.name.rstrip("0123456789")
        content = [
            self._variant(variant).files.digest,
            backend,
            identity.libraries,
            params.env,
            params.threads,
        ]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    def build(
        self, cells: Sequence[tuple[Row, VariantSpec]], deadline: float, on_progress: OnProgress
    ) -> None:
        """The builds exist already."""

    def prepare(self, problem: Row, variants: Sequence[VariantSpec], deadline: float) -> dict[str, CellError]:
        running, self._problem = self._twins.begin(variants), problem
        self._seek([self._split(problem)[0]])
        failures = self._check_and_arm(running, deadline)
        originals = {each.name: self._twins.original(each).name for each in variants}
        return {name: failures[original] for name, original in originals.items() if original in failures}

    def sample(self, variant: VariantSpec, deadline: float) -> Sample:
        return Sample(self._twins.sample(variant, lambda original: self._time_us(original, deadline)))

    def sensors(self) -> Sensors:
        return self._read_sensors()

    def close(self) -> None:
        for variant in self._variants.values():
            variant.worker.stop()
        self._pool.shutdown(wait=False, cancel_futures=True)
        for card in self._cards.values():
            card.release()

    def _check_and_arm(self, variants: Sequence[VariantSpec], deadline: float) -> dict[str, CellError]:
        failures: dict[str, CellError] = {}
        # Operands are made on the host, so all workers can make theirs at once.
        loads = [self._pool.submit(self._load, variant, deadline) for variant in variants]
        for load in loads:
            load.exception()
        checks: dict[str, Checked] = {}
        for variant, load in zip(variants, loads, strict=True):
            try:
                load.result()
                checks[variant.name] = self._check(variant.name, deadline)
            except CellError as error:
                failures[variant.name] = error
        if checks:
            sample_us = _HOST_SAMPLE_US if self._main.on_host else _GPU_SAMPLE_US
            wanted = max(1, round(sample_us / min(each.time_us for each in checks.values())))
            self._nodes = min(wanted, *(each.most_nodes for each in checks.values()))
        for name in checks:
            try:
                self._call(name, deadline, "arm", self._nodes)
            except CellError as error:
                failures[name] = error
        return failures

    def _time_us(self, variant: VariantSpec, deadline: float) -> float:
        if not self._variants[variant.name].worker.running:
            self._load(variant, deadline)
            self._check(variant.name, deadline)
            self._call(variant.name, deadline, "arm", self._nodes)
        return self._call(variant.name, deadline, "sample")

    def _twin_key(self, spec: VariantSpec) -> tuple[str, str, bool]:
        return self.source_hash(spec, ()), self._identity(spec).name, self._variant(spec).params.force

    def _variant(self, spec: VariantSpec) -> _Variant:
        if spec.name not in self._variants:
            params, folder = params_of(self._space, spec), build_of(self._options, spec)
            if folder not in self._files:
                self._files[folder] = BuildFiles.find(folder)
                self._types[folder] = find_types(self._files[folder], self._sought)
            files, timing = self._files[folder], self._space.timing
            for name in params.env:
                if name.startswith("GGML_") and not files.mentions(name):
                    raise AutotuneError(
                        f"{spec.name} sets {name}, and the build in {folder} never reads it. Check the "
                        "spelling, or add the code that reads it (`autotune export --format override`)."
                    )
            settings = Settings(
                operation=self._options.operation,
                device=params.device or self._device,
                threads=params.threads or self._threads,
                tolerance=self._options.tolerance,
                cold=timing.weights == "cold",
                force=params.force,
            )
            environment = worker_environment(timing) | params.env
            worker = Worker(Bench, files, self._types[folder], settings, environment=environment)
            self._variants[spec.name] = _Variant(params, files, worker)
        return self._variants[spec.name]

    def _identity(self, spec: VariantSpec) -> Identity:
        if spec.name not in self._identities:
            variant = self._variant(spec)
            try:
                identity = variant.worker.call("identity", limit_s=_LOAD_LIMIT_S)
                if lacking := [each for each in variant.params.features if each not in identity.features]:
                    raise AutotuneError(f"its {identity.name} backend was not compiled with {lacking[0]}.")
            except AutotuneError as error:
                raise AutotuneError(f"The build of {spec.name} in {variant.files.folder}: {error}") from error
            self._identities[spec.name] = identity
        return self._identities[spec.name]

    def _main_device(self) -> Identity:
        """The device that names the run: a GPU if some variant has one, and best one whose arch is known."""
        identities = {each.name: self._identities[each.name] for each in self._space.variants}
        unnamed = {name: each for name, each in identities.items() if not self._variants[name].params.device}
        if len({each.card for each in unnamed.values()}) > 1:
            listed = ", ".join(f"{name} on {each.name}" for name, each in unnamed.items())
            raise AutotuneError(
                f"The builds would run on different hardware: {listed}. Pass --device, or give each variant "
                "a `device` in the space."
            )
        return min(
            identities.values(), key=lambda each: (each.on_host, not each.arch.startswith(("sm_", "gfx")))
        )

    def _hold_cards(self) -> str:
        """Lock each card that a variant runs on, and give the address of the main one."""
        gpus = {each.name: each for each in self._identities.values() if not each.on_host}
        # Older builds do not give the address.
        addresses = {name: normal_address(each.pci_bus_id or address_of(name)) for name, each in gpus.items()}

        def users(address: str) -> list[Worker]:
            on_it = (name for name, each in self._identities.items() if addresses.get(each.name) == address)
            return [self._variants[name].worker for name in on_it]

        for name in sorted(gpus, key=lambda each: each != self._main.name):
            if (address := addresses[name]) not in self._cards:
                self._cards[address] = Card(address, gpus[name].arch, partial(users, address))
        return addresses.get(self._main.name, "")

    def _describe(self, driver: Mapping[str, str]) -> Setup:
        timing, builds = self._space.timing, dict[str, list[str]]()
        for spec in self._space.variants:
            identity = self._identities[spec.name]
            builds.setdefault(f"ggml {identity.version} on {identity.name}", []).append(spec.name)
        fingerprint = {
            "device": self._main.card,
            "timing": f"{timing.weights} weights, host clock, {timing.launch} launches",
            **driver,
            **({"threads": str(self._threads)} if any(e.on_host for e in self._identities.values()) else {}),
            **steering_variables(os.environ),
            **TIE,
        }
        notes = tuple(f"{', '.join(names)}: {build}." for build, names in builds.items())
        usage = self._cards[self._address].usage if self._address else None
        return Setup(self._main.arch, fingerprint, notes=notes, pci_bus_id=self._address, usage=usage)

    def _seek(self, names: Collection[str]) -> None:
        if new := {name.lower() for name in names} - self._sought:
            self._sought |= new
            for folder, types in self._types.items():
                if not new <= types.keys():
                    types |= find_types(self._files[folder], self._sought)

    def _split(self, row: Row) -> tuple[str, Mapping[str, int]]:
        problem = self._space.problem(row)
        return str(problem.pop("type")).lower(), {axis: int(size) for axis, size in problem.items()}

    def _load(self, spec: VariantSpec, deadline: float) -> None:
        name, sizes = self._split(self._problem)
        tensor_type = self._types[self._variants[spec.name].files.folder].get(name)
        if tensor_type is None or not tensor_type.convertible:
            raise CellError(Status.UNSUPPORTED, f"the build has no weights of the type {name}")
        if flaw := self._operation.flaw(sizes, tensor_type):
            raise CellError(Status.UNSUPPORTED, flaw)
        self._call(spec.name, deadline, "load", tensor_type, sizes, limit_s=_LOAD_LIMIT_S)

    def _check(self, name: str, deadline: float) -> Checked:
        # A GPU's driver may compile a kernel when it is first used.
        timing = self._space.timing
        compile_s = 0 if self._identities[name].on_host else timing.compile_limit_s
        return self._call(name, deadline, "check", limit_s=timing.limit_s + compile_s)

    def _call(self, name: str, deadline: float, method: str, *arguments: Any, limit_s: float = 0) -> Any:
        limit_s = limit_s or self._space.timing.limit_s
        try:
            return self._variants[name].worker.call(method, *arguments, limit_s=limit_s, deadline=deadline)
        except MemoryError as error:
            raise CellError(Status.OUT_OF_MEMORY, str(error)) from error
