"""Units of time and of rate, in a column's title or beside a number."""

import re
from typing import NamedTuple

TIME, THROUGHPUT = "time", "throughput"
MICROSECONDS = {"time_us": 1.0, "time_ms": 1e3, "time_ns": 1e-3, "time_s": 1e6}
# The titles of a tidy CSV's measurements, and the values of --measure.
MEASURES = (*MICROSECONDS, TIME, THROUGHPUT)

_PREFIXES = {"": 1.0, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3}
_MULTIPLES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15, "mi": 2.0**20, "gi": 2.0**30, "ti": 2.0**40}
_TIME = r"(?P<prefix>[nuµμm]?)s(?:ec(?:ond)?s?)?"
_RATE = (
    r"(?P<multiple>[kmgtp]|[mgt]i)(?:(?P<flops>(?:fl)?op(?:s(?:[/_]s)?|[/_]s))|b(?:[/_]s|ps))"
    r"|(?P<tokens>t[/_]s|tps|tok(?:en)?s?(?:[/_]|[_ ]per[_ ])s(?:ec(?:ond)?)?)|it[/_]s"
)
_UNIT = re.compile(f"{_RATE}|{_TIME}", re.IGNORECASE)
# The same without named groups, to use inside other patterns.
UNIT = re.sub(r"\?P<\w+>", "?:", _UNIT.pattern)
_TITLES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<name>)(?:time|throughput)?[\s_(\[]*(?P<unit>(?!s$)(?:{UNIT})|(?<=[\W_])s|time|throughput)[)\]]?",
        rf"(?P<name>.+?)(?:[\s_(\[]+(?:time|throughput))??[\s_(\[,]+(?P<unit>{UNIT}|time|throughput)[)\]]?",
        r"(?P<name>)(?P<unit>latency|duration|runtime)",
        rf"(?:time[\s_(\[]*)?(?P<unit>(?!s[\s_:])(?:{UNIT})|time|throughput)[)\]]?[\s_:]+(?P<name>.+)",
    )
]


class Unit(NamedTuple):
    # "us" for a time with a unit, "time" for one without, and anything else for a rate.
    kind: str
    # In microseconds, or in the rate's smallest unit.
    scale: float = 1.0

    @property
    def is_rate(self) -> bool:
        return self.kind not in ("us", TIME)


def unit_of(text: str) -> Unit | None:
    """Return the unit that the text names, as in `ms`, `TFLOPS` or one of `MEASURES`, or else None."""
    text = text.strip("()[] ").lower()
    if text in MICROSECONDS:
        return Unit("us", MICROSECONDS[text])
    if text in (TIME, THROUGHPUT, "latency", "duration", "runtime"):
        return Unit(THROUGHPUT if text == THROUGHPUT else TIME)
    if not (match := _UNIT.fullmatch(text)):
        return None
    if match["prefix"] is not None:
        return Unit("us", float(f"{_PREFIXES[match['prefix']] * 1e6:g}"))
    if match["multiple"]:
        return Unit("FLOP/s" if match["flops"] else "B/s", _MULTIPLES[match["multiple"]])
    return Unit("t/s" if match["tokens"] else THROUGHPUT)


def split_title(title: str) -> tuple[str, Unit | None]:
    """Return the name and the unit in a title such as `mmq_us` or `blas (t/s)`. The name may be empty."""
    match = next(filter(None, (each.fullmatch(title) for each in _TITLES)), None)
    if not match:
        return title, None
    name = match["name"].strip()
    is_enclosed = name.count("(") != name.count(")") or name.startswith(("(", "["))
    return name.strip("()[] ") if is_enclosed else name, unit_of(match["unit"])
