"""How much a sweep may spend."""

import math
import re
from dataclasses import dataclass

from autotune.errors import AutotuneError

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


@dataclass(frozen=True)
class Budget:
    """Wall time, compilation included, or a fraction of the workload's cells, stored ones included."""

    seconds: float = math.inf
    fraction: float = math.inf

    @classmethod
    def parse(cls, text: str | None) -> "Budget":
        if text is None:
            return cls()
        match = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)\s*(%|ms|s|sec|m|min|h)", str(text).strip().lower())
        if not match or (match[2] == "%" and float(match[1]) > 100):
            raise AutotuneError(
                f"--budget {text}: write a time such as 60s, 5m or 1h, or a share such as 10%."
            )
        amount = float(match[1])
        return cls(fraction=amount / 100) if match[2] == "%" else cls(seconds=amount * _SECONDS[match[2]])

    def cells(self, total: int) -> float:
        """Return how many of `total` cells may be measured."""
        # Rounded first, because 29% of 100 is 28.999... as a float.
        return math.floor(round(self.fraction * total, 6)) if self.fraction < math.inf else math.inf
