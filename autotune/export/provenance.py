"""Where a table came from, as sentences."""

from collections.abc import Mapping
from typing import Any

from autotune.export.cards import real_arch
from autotune.table import Table


def opening(subject: str) -> list[str]:
    """Return the first sentences of a generated file."""
    return [
        f"{subject}, written by `autotune export`.",
        "This code is yours, under any licence that you choose.",
    ]


def sentences(table: Table) -> list[str]:
    """Return what the table was measured on and how well it does, as far as its provenance says."""
    facts = table.provenance
    if lender := facts.get("lent_by"):
        return [f"Not measured on {table.arch}: this is the table of {lender}."]
    if not table.is_timed:
        return list(map(str, facts.get("notes") or ()))
    counted = {noun: facts.get(f"{noun}s") for noun in ("problem", "sample")}
    counts = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counted.items() if count)
    card = f"{facts['device']} ({real_arch(table)})" if facts.get("device") else table.arch
    lines = [f"Tuned on {card}{counts and ': '}{counts}."]
    regret = _mapping(facts.get("regret"))
    figures = [f"{regret[key]:.3f} {words}" for key, words in _REGRETS.items() if _is_ratio(regret.get(key))]
    if figures:
        basis = "held-out shapes" if regret.get("held_out") else "the problems it was fitted on"
        lines.append(f"Time over that of the fastest variant, on {basis}: {', '.join(figures)}.")
    if _is_ratio(gain := facts.get("gain_over_incumbent")):
        lines.append(f"Speed-up over the incumbent: {gain:.3f}x in geometric mean.")
    fingerprint = {key: value for key, value in _mapping(facts.get("fingerprint")).items() if key != "device"}
    for label, pairs in (("Measured with", fingerprint), ("Fitted with", _mapping(facts.get("options")))):
        if pairs:
            lines.append(f"{label} {'; '.join(f'{key}={_plain(value)}' for key, value in pairs.items())}.")
    notes = facts.get("notes")
    return lines + (list(map(str, notes)) if isinstance(notes, list | tuple) else [])


_REGRETS = {"geomean": "in geometric mean", "p99": "at p99", "worst": "at worst"}


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _is_ratio(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < 1e300


def _plain(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
