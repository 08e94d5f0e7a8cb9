"""The seats that `--device` and `--scheduler` ask for."""

from autotune.errors import AutotuneError
from autotune.measure.distributed.cluster import ClusterSeats
from autotune.measure.distributed.seats import LocalSeats, Seats
from autotune.measure.distributed.service import ALL, NO_GPU
from autotune.runners.card import visible_gpus


def open_seats(device: str | None, scheduler: str | None) -> Seats:
    names = [each.strip() for each in device.split(",")] if device else []
    spelt = [each.lower() for each in names]
    if len(names) > 1 and (ALL in spelt or "" in spelt or len(set(spelt)) < len(spelt)):
        raise AutotuneError(f"--device {device}: write all, or each device once, as in cuda:0,cuda:2.")
    if spelt == [ALL]:
        names = spelt
    if scheduler is not None:
        if len(names) > 1:
            raise AutotuneError(
                f"--device {device}: a cluster's worker drives one device, so name one or none."
            )
        return ClusterSeats(scheduler, names[0] if names else None)
    if names == [ALL] and not (names := list(visible_gpus())):
        raise AutotuneError(NO_GPU)
    return LocalSeats(names)
