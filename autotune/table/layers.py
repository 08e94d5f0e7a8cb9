"""The axes of a mixture of experts under their usual names, and the layers that a table records."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# In lower case. An earlier name is preferred.
ROLES = {
    "tokens": ("tokens", "num_tokens", "n_tokens", "token", "m", "batch", "batch_size"),
    "E": ("experts", "num_experts", "n_experts", "expert", "e"),
    "N": ("n", "intermediate_size", "intermediate", "inter_dim"),
    "dtype": ("dtype", "type"),
}
_MOST_LAYERS = 256


def axes_by_role(names: Iterable[str]) -> dict[str, str]:
    lower = {name.lower(): name for name in names}
    found = {role: [lower[each] for each in usual if each in lower] for role, usual in ROLES.items()}
    return {role: axes[0] for role, axes in found.items() if axes}


def measured_layers(problems: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Return the distinct problems without their token count, or nothing if they are not of experts."""
    roles = axes_by_role(problems)
    if not {"tokens", "E"} <= roles.keys():
        return []
    names = [name for name in problems if name != roles["tokens"]]
    rows = sorted(set(zip(*(problems[name] for name in names), strict=True)))
    return [dict(zip(names, row, strict=True)) for row in rows] if len(rows) <= _MOST_LAYERS else []
