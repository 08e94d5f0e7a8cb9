"""Retiring variants that keep crashing or hanging, since each try costs a new worker or the time limit."""

import logging
from collections import Counter, defaultdict
from typing import TypeAlias

from autotune.results.model import Row, Status

# A problem's values on the category axes, such as its quant type. Each usually has kernels of its own.
_Category: TypeAlias = tuple[str, ...]

_log = logging.getLogger(__name__)
# The failures that retire a variant in a category where it has never run.
_MOST_FAILURES = {Status.TIMEOUT: 3, Status.CRASHED: 5}
# Where it has run, it may fail on some sizes only, and gets this many times as many failures in a row.
_FACTOR_AFTER_RUNNING = 3
# A variant that has run nowhere is retired everywhere once it is retired in this many categories.
_MOST_CATEGORIES = 2


class Retirement:
    def __init__(self) -> None:
        self._ran: dict[str, set[_Category]] = defaultdict(set)
        self._retired: dict[str, set[_Category]] = {}
        self._in_a_row: dict[tuple[str, _Category], Counter[Status]] = defaultdict(Counter)

    def is_retired(self, name: str, problem: Row) -> bool:
        if not (retired := self._retired.get(name)):
            return False
        return _category(problem) in retired or (len(retired) >= _MOST_CATEGORIES and not self._ran[name])

    def retired_at(self, problem: Row) -> list[str]:
        return [name for name in self._retired if self.is_retired(name, problem)]

    def note_time(self, name: str, problem: Row) -> None:
        self._ran[name].add(category := _category(problem))
        self._in_a_row.pop((name, category), None)

    def note_failure(self, name: str, problem: Row, status: Status) -> None:
        if status not in _MOST_FAILURES:
            return
        failures = self._in_a_row[name, category := _category(problem)]
        failures[status] += 1
        limit = _MOST_FAILURES[status] * (_FACTOR_AFTER_RUNNING if category in self._ran[name] else 1)
        if failures[status] < limit:
            return
        if name not in self._retired:
            _log.warning(
                "%s has %s on %d problems in a row. Leaving it out%s; the same command tries it further.",
                *(name, "hung" if status == Status.TIMEOUT else "crashed", limit),
                f" for {' '.join(category)} and wherever else it keeps failing" if category else "",
            )
        self._retired.setdefault(name, set()).add(category)


def _category(problem: Row) -> _Category:
    return tuple(each for each in problem if isinstance(each, str))
