"""The devices, compilers and libraries of this machine. Drivers are only touched in worker processes."""

import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from autotune.devices import DEVICES, DevicePlugin, open_compiler, open_device, parse_device
from autotune.devices.protocol import CompileError, DeviceError, DeviceInfo, Sensors, Target
from autotune.errors import AutotuneError
from autotune.runners.kernel.blas_probe import describe_failure, multiply_once
from autotune.runners.protocol import CellError
from autotune.runners.worker import Worker
from autotune.space.catalogue import listed_archs
from autotune.version import VERSION

_LIMIT_S = 120


@dataclass(frozen=True)
class Finding:
    """One device, or one kind of which no device can be used."""

    name: str
    info: DeviceInfo | None
    details: Mapping[str, str]
    # What is in the way, and the fix.
    problem: str = ""

    @property
    def plugin(self) -> DevicePlugin:
        return DEVICES.get(self.name.partition(":")[0])

    def __str__(self) -> str:
        title = f"{self.info.name} ({self.info.target.arch})" if self.info else "not usable"
        details = {**({"problem": self.problem} if self.problem else {}), **self.details}
        return "\n".join([f"{self.name}: {title}", *(f"  {key:<14} {text}" for key, text in details.items())])


@dataclass(frozen=True)
class Checkup:
    findings: tuple[Finding, ...]

    def chosen(self) -> Finding:
        """Return the first GPU that works, or else the CPU. An attached but broken GPU is an error."""
        gpus = [each for each in self.findings if each.plugin.is_gpu]
        if working := [each for each in gpus if not each.problem]:
            return working[0]
        for each in gpus:
            if each.info or each.plugin.seems_attached():
                raise AutotuneError(
                    f"{each.name}: {each.problem} To test the CPU instead, pass --device cpu."
                )
        if self.findings[0].problem:
            raise AutotuneError(self.findings[0].problem)
        return self.findings[0]

    def __str__(self) -> str:
        system = f"autotune {VERSION}, Python {platform.python_version()}, {platform.platform()}"
        return "\n\n".join([system, *map(str, self.findings)])


def checkup(device: str | None = None) -> Checkup:
    """Examine every device, or only the named one. If that one cannot be used, raise `AutotuneError`."""
    if device is None:
        return Checkup(tuple(each for plugin in DEVICES for each in _examine_kind(plugin)))
    kind, index = parse_device(device)
    if (finding := _examine(f"{kind}:{index}" if DEVICES.get(kind).is_gpu else kind)).problem:
        raise AutotuneError(finding.problem)
    return Checkup((finding,))


class _Probe:
    """The calls into drivers and compilers, which a worker process hosts."""

    def count(self, kind: str) -> int:
        return DEVICES.get(kind).count()

    def device(self, name: str) -> tuple[DeviceInfo, Sensors]:
        device = open_device(name)
        with device.current():
            return device.info, device.sensors()

    def compiler(self, target: Target) -> dict[str, str]:
        return {"compiler": open_compiler(target).identity, **DEVICES.get(target.kind).compiler_notes(target)}

    def multiply(self, name: str, library: str) -> None:
        device = open_device(name)
        with device.current():
            multiply_once(device, library)


def _ask(method: str, argument: Any) -> Any:
    worker = Worker(_Probe)
    try:
        return worker.call(method, argument, limit_s=_LIMIT_S)
    except (CellError, DeviceError) as error:
        cause = error.detail if isinstance(error, CellError) else error
        raise AutotuneError(
            f"The driver or the compiler failed ({cause}). Check its installation."
        ) from error
    finally:
        worker.stop()


def _examine_kind(plugin: DevicePlugin) -> Iterator[Finding]:
    kind = plugin.name
    if not plugin.is_gpu:
        yield _examine(kind)
        return
    try:
        count, problem = _ask("count", kind), "The driver sees no GPU."
    except AutotuneError as error:
        count, problem = 0, str(error)
    yield from (_examine(f"{kind}:{index}") for index in range(count))
    if not count:
        try:
            details = _ask("compiler", Target(kind, plugin.example_arch))
            details["compiler"] += ", so `autotune build` works"
        except AutotuneError as error:
            details = {"compiler": "none" if str(error) == problem else f"none. {error}"}
        yield Finding(kind, None, details, problem)


def _examine(name: str) -> Finding:
    try:
        info, sensors = _ask("device", name)
    except AutotuneError as error:
        return Finding(name, None, {}, str(error))
    details = _details(info, sensors)
    for library, title in DEVICES.get(info.target.kind).fragile_blas.items():
        if library == "default" or info.target.facts["arch.blaslt"]:
            details[title] = _try_blas(name, library, title)
    try:
        return Finding(name, info, _ask("compiler", info.target) | details)
    except AutotuneError as error:
        return Finding(name, info, details, str(error))


def _try_blas(device: str, library: str, title: str) -> str:
    worker = Worker(_Probe)
    try:
        worker.call("multiply", device, library, limit_s=_LIMIT_S)
    except CellError as error:
        return describe_failure(title, error)
    except (AutotuneError, CompileError, DeviceError) as error:
        return str(error)
    finally:
        worker.stop()
    return "works"


def _details(info: DeviceInfo, sensors: Sensors) -> dict[str, str]:
    target, plugin = info.target, DEVICES.get(info.target.kind)
    memory = f"{info.memory_bytes / 2**30:.1f} GiB, last-level cache {info.llc_bytes / 2**20:g} MiB"
    details = {"memory": memory, **info.fingerprint}
    if not plugin.is_gpu:
        return details
    waves = " or ".join(map(str, target.facts["arch.wave_sizes"]))
    listed = f"{target.facts['arch.generation']}, matrix unit {target.facts['arch.matrix']}"
    unlisted = "not in the catalogue, so only variants that need nothing special run"
    versions = ", ".join(f"{tool} {version or 'unknown'}" for tool, version in info.versions.items())
    readings = [
        *([f"{sensors.temperature_c:g} C"] if sensors.temperature_c is not None else []),
        *([f"{sensors.clock_mhz:g} MHz"] if sensors.clock_mhz else []),
        *(["throttled"] if sensors.throttled else []),
    ]
    missing = "none, so --max-temp has no effect." + (f" Try: {plugin.monitor.fix}" if plugin.monitor else "")
    return {
        "arch": listed if target.arch in listed_archs() else unlisted,
        "compute units": f"{target.compute_units}, waves of {waves}",
        **details,
        "toolchain": versions,
        "sensors": ", ".join(readings) or missing,
    }
