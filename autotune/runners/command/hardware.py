"""What a command runs on."""

import re
from dataclasses import dataclass

from autotune.devices import default_device, open_device
from autotune.devices.protocol import DeviceError, DeviceInfo
from autotune.errors import AutotuneError
from autotune.runners.command.options import recipe_of
from autotune.runners.ggml.naming import device_named, gpu_arch
from autotune.runners.worker import Worker
from autotune.space.model import Space

_LISTED = re.compile(r"^ +([A-Za-z]+\d+): (.*) \(\d+ MiB, \d+ MiB free\)", re.MULTILINE)
_PROBE_LIMIT_S = 120


@dataclass(frozen=True)
class Hardware:
    arch: str
    card: str
    # What `{device}` stands for.
    device: str

    @property
    def index(self) -> str:
        return re.sub(r".*\D", "", self.device) or "0"


class _Probe:
    def info(self, device: str) -> DeviceInfo:
        return open_device(device).info


def check_device(space: Space, device: str | None) -> None:
    """Raise if a command would run on the first GPU although `device` is another."""
    for each in space.variants if int(Hardware("", "", device or "").index) else ():
        if not {"device", "device_index"} & recipe_of(space, each).names:
            raise AutotuneError(
                f"the command of {each.name} has neither {{device}} nor {{device_index}}, so it would not "
                f"run on {device}."
            )


def probed(device: str | None) -> Hardware:
    """Describe one of the tuner's own devices, which a worker opens."""
    device, worker = device or default_device(), Worker(_Probe)
    try:
        info = worker.call("info", device, limit_s=_PROBE_LIMIT_S)
    except (AutotuneError, DeviceError) as error:
        raise AutotuneError(f"{error} To name the arch yourself, set `arch` under [runner].") from error
    finally:
        worker.stop()
    return Hardware(info.target.arch, info.name, device)


def listed(output: str, device: str | None) -> Hardware:
    """Describe a device that llama.cpp's `--list-devices` printed, by the name that its `--device` takes."""
    cards = dict(_LISTED.findall(output))
    name = device_named(device or next(iter(cards), "cpu"), [*cards, "CPU"])
    if name == "CPU":
        from autotune.devices.cpu.host import host_info

        host = host_info()
        return Hardware(host.target.arch, host.name, "none")
    return Hardware(gpu_arch(name, cards[name], output), cards[name], name)
