"""The declaration by which a kind of device joins the registry."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from autotune.devices.protocol import Compiler, Device, Monitor, Target


@dataclass(frozen=True)
class MonitorSpec:
    """A vendor's monitoring library. `open` takes a PCI address and an arch, and must be picklable."""

    open: Callable[[str, str], Monitor]
    # The Python module that it imports, and the command that installs that module.
    module: str
    fix: str


@dataclass(frozen=True, kw_only=True)
class DevicePlugin:
    """A kind of device. Every command imports it, so it loads drivers only inside its functions."""

    # The prefix in `--device NAME:N`, and the `kind` of its targets.
    name: str
    # A regular expression for the names of its archs, with any suffixes.
    archs: str
    # An arch that every release of its compiler knows. `doctor` tries it when no device is attached.
    example_arch: str
    # Returns the number of devices, or raises `AutotuneError` with the cause and the fix.
    count: Callable[[], int]
    # Takes an index, and a stream's handle or None for a stream of its own.
    open_device: Callable[[int, int | None], Device]
    open_compiler: Callable[[Target], Compiler]
    # A GPU has its own memory, is timed by device events, and is preferred to the CPU.
    is_gpu: bool = True
    # Says whether a card is present, even if its driver or its bindings do not work.
    seems_attached: Callable[[], bool] = bool
    # The vendor's PCI ID, by which a card is seen even if no driver serves it.
    pci_vendor: int | None = None
    # Returns the PCI addresses in the order of the indices, without creating a context on any card.
    pci_bus_ids: Callable[[], list[str]] = list
    monitor: MonitorSpec | None = None
    # Returns more lines for `doctor` by their label, such as why the usual compiler is not in use.
    compiler_notes: Callable[[Target], Mapping[str, str]] = lambda target: {}
    # The BLAS libraries that may end the process, by `Gemm.library`. Each is tried once before it is used.
    fragile_blas: Mapping[str, str] = field(default_factory=dict)
    # The names that other programs use in place of `name`, in lower case.
    aliases: tuple[str, ...] = ()
    # DLPack's device types for its memory, and DLPack's number for its default stream.
    dlpack_types: tuple[int, ...] = ()
    dlpack_default_stream: int = 0
    # Returns what `autotune build` adds to a binary's entry in the manifest.
    describe_binary: Callable[[bytes], Mapping[str, Any]] = lambda binary: {}
