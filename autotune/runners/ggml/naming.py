"""ggml's names for devices, and the arch behind each."""

import re
from collections.abc import Sequence

from autotune.errors import AutotuneError
from autotune.space.catalogue import arch_of_radv_chip

# What the CUDA and HIP backends log about each card when they start.
_CARD = r"Device {index}: .*?(?:compute capability (\d+)\.(\d+)|, (gfx[0-9a-f]+))"
_BACKENDS = {"hip": "rocm", "metal": "mtl"}


def device_named(wanted: str, names: Sequence[str]) -> str:
    """Return the one of ggml's `names` for `cpu`, `cuda:N`, `hip:N`, `vulkan:N` or a name of ggml's own."""
    kind, _, index = wanted.strip().lower().partition(":")
    kind = _BACKENDS.get(kind, kind)
    spellings = {kind + (index or "0"), *([kind] if index in ("", "0") else [])}
    for name in names:
        if name.lower() in spellings:
            return name
    raise AutotuneError(f"there is no device {wanted!r}. It has {', '.join(names) or 'none'}.")


def gpu_arch(name: str, description: str, log: str) -> str:
    """Return the arch that the backend logged for a card, or else the backend and the chip or the card."""
    backend, index = name.rstrip("0123456789"), re.sub(r".*\D", "", name)
    if backend in ("CUDA", "ROCm") and (card := re.search(_CARD.format(index=index), log)):
        return card[3] or f"sm_{card[1]}{card[2]}"
    # RADV calls many different cards "AMD Radeon Graphics", and adds the chip.
    radv = re.search(r"\bRADV (\w+)", description)
    model = arch_of_radv_chip(radv[1]) if radv else description.partition(" (")[0]
    return "-".join(re.findall(r"[a-z0-9]+", f"{backend} {model}".lower()))
