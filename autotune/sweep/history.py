"""Merging new samples into cells: a problem's times are from one card, and quiet ones replace disturbed."""

import json
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from autotune.measure.contention import DISTURBED
from autotune.measure.executor import ContentionStatus
from autotune.results.model import Cell, Row
from autotune.runners.protocol import Sample

# The start of the key of a memo that names a problem's card. A sweep on one device names none.
_CARD = "card "
_MOST_RETAKES = 2


def is_quiet(cell: Cell | None) -> bool:
    return cell is not None and bool(cell.times) and DISTURBED not in cell.flags


class SampleHistory:
    """Reads the campaign's `cells`, and returns the cells that are to replace them."""

    def __init__(self, cells: Mapping[Row, Mapping[str, Cell]], memos: Mapping[str, Any]) -> None:
        self._cells = cells
        self._cards = {key: card for key, card in memos.items() if key.startswith(_CARD)}
        # For each visit of this sweep, the problem's quiet cells before it, and the variants that it timed.
        self._history: dict[Row, list[tuple[dict[str, Cell], Sequence[str]]]] = defaultdict(list)
        self._contended: dict[str, bool] = {}
        self._due: dict[Row, None] = {}
        self._retakes: Counter[Row] = Counter()

    def card_of(self, problem: Row) -> str | None:
        if any(cell.times for cell in self._cells.get(problem, {}).values()):
            return self._cards.get(_key(problem), "")
        return None

    def add(self, problem: Row, card: str, samples: Mapping[str, Sequence[Sample]]) -> list[Cell]:
        moved = self.card_of(problem) not in (None, card)
        known = self._cells.get(problem, {})
        disturbed = any(DISTURBED in each.flags for new in samples.values() for each in new)
        quiet = {} if moved else {name: cell for name, cell in known.items() if is_quiet(cell)}
        if disturbed and not (moved and samples.keys() - known.keys()):
            samples = {name: new for name, new in samples.items() if name not in known}
        self._history[problem].append((quiet, list(samples)))
        cells = []
        for name, new in samples.items():
            earlier = quiet.get(name, Cell(problem, name))
            flags = {*earlier.flags, *(flag for each in new for flag in each.flags)}
            if name in known and DISTURBED in known[name].flags and not disturbed:
                flags.add("retaken")
            times = (*earlier.times, *(each.time for each in new))
            clocks = (*(earlier.clocks_mhz or [0.0] * len(earlier.times)), *(each.clock_mhz for each in new))
            cell = Cell(problem, name, times, flags=tuple(sorted(flags)))
            cells.append(replace(cell, clocks_mhz=clocks) if any(clocks) else cell)
        return cells

    def move(self, problem: Row, card: str) -> dict[str, str]:
        """Return the memo to store, if any, now that the problem's times are from this card."""
        if not (card or self._cards) or self._cards.get(key := _key(problem), "") == card:
            return {}
        self._cards[key] = card
        return {key: card}

    def revoke(self, status: ContentionStatus) -> list[Cell]:
        """Return the suspect cells with the quiet samples that they had before, or else flagged."""
        self._contended[status.card] = status.contended
        cells: dict[tuple[Row, str], Cell] = {}
        for problem in reversed(status.suspects):
            if not self._history[problem] or self.card_of(problem) != status.card:
                continue
            quiet, names = self._history[problem].pop()
            for cell in (self._cells[problem][name] for name in names):
                if cell.times:
                    flagged = replace(cell, flags=tuple(sorted({*cell.flags, DISTURBED})))
                    cells[problem, cell.variant] = quiet.get(cell.variant, flagged)
        return list(cells.values())

    def queue_retakes(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            if DISTURBED in cell.flags and self._retakes[cell.problem] < _MOST_RETAKES:
                self._due[cell.problem] = None

    def next_retake(self, under_way: Container[Row]) -> Row | None:
        """Return a problem with disturbed cells, unless every card is contended."""
        while self._due and not (self._contended and all(self._contended.values())):
            if (problem := next((each for each in self._due if each not in under_way), None)) is None:
                break
            del self._due[problem]
            if any(DISTURBED in cell.flags for cell in self._cells[problem].values()):
                self._retakes[problem] += 1
                return problem
        return None


def _key(problem: Row) -> str:
    return _CARD + json.dumps(problem)
