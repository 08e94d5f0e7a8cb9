"""Tuning tables of constants: a build for each candidate, one sweep over the builds, and a choice a row."""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.expr import Expr, parse
from autotune.results.model import Results, Row
from autotune.source.bench import AFTER, BEFORE, BuildBench
from autotune.source.builds import Builder
from autotune.source.candidates import Assignment, CandidateBuild, CandidateBuilder
from autotune.source.rows import SourceRow, TableOfRows, value_from_text, values_text
from autotune.source.schema import RowTable
from autotune.source.selection import Criteria, RowChange
from autotune.source.timings import Speedup, Timings, mean_speedup
from autotune.space.workload import Workload
from autotune.table.values import problem_text

STOCK = "stock"

_log = logging.getLogger(__name__)
# How many of a row's candidates get a second timing.
_SHORTLIST = 2


@dataclass(frozen=True)
class RowSearch:
    """What the candidates did in the rows that the workload reaches."""

    results: Results
    rows: int
    changes: tuple[RowChange, ...]
    # Each build's candidate for each table.
    builds: Mapping[str, str]
    # How many rows each candidate lost, by its values and the cause.
    failures: Mapping[tuple[str, str], int]
    # Rows in which the budget left some candidate untimed on some problem.
    incomplete: int

    def without(self, rows: Collection[SourceRow], cause: str) -> "RowSearch":
        """Return the search with these rows' changes counted as failures."""
        lost = Counter((values_text(each.values), cause) for each in self.changes if each.row in rows)
        kept = tuple(each for each in self.changes if each.row not in rows)
        return replace(self, changes=kept, failures=Counter(self.failures) + lost)


def with_values(spec: RowTable, values: Mapping[str, Sequence[Any]]) -> RowTable:
    """Return the table with the values of `--set` in place of its grid's."""
    given = {name: [value_from_text(str(e)) for e in values[name]] for name in spec.grid.keys() & values}
    for name, listed in given.items():
        if not listed or {type(each) for each in listed} != {type(spec.grid[name][0])}:
            raise AutotuneError(
                f"--set {name}: give values such as {values_text({name: spec.grid[name][0]})}."
            )
    return spec.model_copy(update={"grid": {**spec.grid, **given}})


def row_of(tables: Sequence[TableOfRows], problem: Row, axes: Sequence[str]) -> SourceRow | None:
    rows = [row for table in tables if (row := table.reached_by(problem)) is not None]
    if len(rows) > 1:
        raise AutotuneError(
            f"{problem_text(dict(zip(axes, problem, strict=True)))} reaches rows of both {rows[0].table} and "
            f"{rows[1].table}, so a gain could not be put down to either. Make them one table, or part them "
            "with `when`."
        )
    return next(iter(rows), None)


class ConstantsTuner:
    def __init__(
        self, tables: Sequence[TableOfRows], builder: Builder, bench: BuildBench, workload: Workload
    ) -> None:
        self._tables, self._builder, self._bench, self._workload = tables, builder, bench, workload
        self._problems: dict[SourceRow, list[Row]] = defaultdict(list)
        for problem in workload:
            if row := row_of(tables, problem, bench.space.axis_names):
                self._problems[row].append(problem)

    def assignments(self) -> list[Assignment]:
        """Return what each build tries. Build i has the i-th candidate of every table."""
        lists = [
            table.candidates([row for row in self._problems if row.table == table.spec.name])
            for table in self._tables
        ]
        if not any(lists):
            why = "no other values meet `requires`" if self._problems else "there are none"
            raise AutotuneError(
                f"{self._bench.space.path}: there is nothing to try in the rows that the workload reaches on "
                f"this card: {why}. Check the tables' `when`, `keys` and `grid`, and --set."
            )
        merged = itertools.zip_longest(*lists, fillvalue={})
        return [{row: values for part in parts for row, values in part.items()} for parts in merged]

    def run(self, stock: Path, store: Path, criteria: Criteria) -> RowSearch:
        assignments = self.assignments()
        _log.info("Trying candidates in %d rows, with %d builds.", len(self._problems), len(assignments))
        builder = CandidateBuilder(self._builder, self._tables, retry_failed=self._bench.options.retry_failed)
        builds = [builder.build(f"candidate{at}", each) for at, each in enumerate(assignments, 1)]
        variants = {STOCK: (stock, parse("True"))}
        variants |= {each.name: (each.folder, self._where(each)) for each in builds if each.folder}
        reached = {problem: self._workload[problem] for each in self._problems.values() for problem in each}
        results = self._bench.sweep(
            variants, {e: w for e, w in self._workload.items() if e in reached}, store
        )

        timings = Timings(results, by_time=criteria.by_time)
        failures, incomplete = Counter[tuple[str, str]](), set()
        promising: dict[SourceRow, list[tuple[CandidateBuild, list[Speedup]]]] = defaultdict(list)
        for build in builds:
            failures.update((values_text(each), "did not compile") for each in build.not_compiled.values())
            for row, values in build.rows.items():
                problems = [each for each in self._problems[row] if not timings.failure(each, STOCK)]
                speedups = timings.speedups(problems, STOCK, build.name)
                if failed := next(filter(None, (timings.failure(e, build.name) for e in problems)), None):
                    failures[values_text(values), failed.status.value.replace("_", " ")] += 1
                elif len(speedups) < len(problems):
                    incomplete.add(row)
                elif criteria.promising(speedups):
                    promising[row].append((build, speedups))
        changes = self._confirm(promising, stock, criteria)
        tried = {
            e.name: "; ".join(dict.fromkeys(map(values_text, e.rows.values()))) for e in builds if e.rows
        }
        return RowSearch(results, len(self._problems), changes, tried, failures, len(incomplete))

    def _confirm(
        self,
        promising: Mapping[SourceRow, Sequence[tuple[CandidateBuild, list[Speedup]]]],
        stock: Path,
        criteria: Criteria,
    ) -> tuple[RowChange, ...]:
        """Time each row's best candidates again in new processes, and keep the best that wins again."""
        shortlists: dict[Path, list[tuple[SourceRow, CandidateBuild, list[Speedup]]]] = defaultdict(list)
        for row, entries in promising.items():
            for build, first in sorted(entries, key=lambda each: -mean_speedup(each[1]))[:_SHORTLIST]:
                assert build.folder is not None
                shortlists[build.folder].append((row, build, first))
        confirmed: dict[SourceRow, list[RowChange]] = defaultdict(list)
        for folder, shortlist in shortlists.items():
            _log.info("Timing %s again in %d rows.", shortlist[0][1].name, len(shortlist))
            workload = {
                each.problem: self._workload[each.problem] for *_, first in shortlist for each in first
            }
            again = self._bench.compare(stock, folder, workload, "confirmation")
            timings = Timings(again, by_time=criteria.by_time)
            for row, build, first in shortlist:
                second = timings.speedups([each.problem for each in first], BEFORE, AFTER)
                if criteria.confirmed(first, second):
                    worst = min(each.ratio for each in second)
                    confirmed[row].append(
                        RowChange(row, build.rows[row], mean_speedup(second), worst, len(second))
                    )
        return tuple(max(confirmed[r], key=lambda each: each.speedup) for r in self._problems if confirmed[r])

    def _where(self, build: CandidateBuild) -> Expr:
        """Return a condition that spares a build the problems of tables that it leaves alone."""
        edited = {row.table for row in build.rows}
        return parse(" or ".join(f"({e.spec.when})" for e in self._tables if e.spec.name in edited))
