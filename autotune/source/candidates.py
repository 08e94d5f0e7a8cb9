"""Building a candidate in every row at once, less the rows in which it does not compile."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from autotune.errors import AutotuneError
from autotune.source.builds import Build, Builder
from autotune.source.rows import Candidate, SourceRow, TableOfRows

# The values that one build gives some rows. The other rows stay as they are.
Assignment: TypeAlias = Mapping[SourceRow, Candidate]

_log = logging.getLogger(__name__)
# The search for a candidate's failing rows ends after this many builds, and the rows in doubt are left out.
_MOST_BUILDS = 40


@dataclass(frozen=True)
class CandidateBuild:
    name: str
    # Both are empty if the candidate compiled in no row.
    rows: Assignment
    folder: Path | None
    not_compiled: Assignment


def changes_for(tables: Iterable[TableOfRows], assignment: Assignment) -> dict[str, str]:
    changes: dict[str, str] = {}
    for table in tables:
        if values := {row: each for row, each in assignment.items() if row.table == table.spec.name}:
            changes = table.write(values, changes)
    return changes


class CandidateBuilder:
    def __init__(self, builder: Builder, tables: Sequence[TableOfRows], *, retry_failed: bool) -> None:
        self._builder, self._tables, self._retry = builder, tables, retry_failed

    def build(self, name: str, assignment: Assignment) -> CandidateBuild:
        first = self._attempt(name, assignment, keep=True)
        if first.succeeded:
            return CandidateBuild(name, assignment, first.folder, {})
        good = self._compiling_rows(name, assignment, first)
        failed = {row: values for row, values in assignment.items() if row not in good}
        _log.warning(
            "%s does not compile in %d of its %d rows, such as %s. The log is %s.",
            *(name, len(failed), len(assignment), next(iter(failed)), first.log),
        )
        folder = self._builder.require(name, changes_for(self._tables, good)) if good else None
        return CandidateBuild(name, good, folder, failed)

    def _compiling_rows(self, name: str, assignment: Assignment, first: Build) -> Assignment:
        """Add groups of rows to those known to compile, and split each group that fails.

        A group is split into the rows that the log cites and the rest, or else into halves. A row is left out
        when it fails alone or is cited.
        """
        good: dict[SourceRow, Candidate] = {}
        pending, failure = [list(assignment)], first
        for count in range(_MOST_BUILDS):
            if not pending:
                break
            group = pending.pop()
            trial = {row: values for row, values in assignment.items() if row in good or row in group}
            if count:
                failure = self._attempt(f"{name} in {len(trial)} of its rows", trial, keep=False)
            if failure.succeeded:
                good = trial
            elif cited := self._cited(group, trial, failure):
                pending += [rest] if (rest := [row for row in group if row not in cited]) else []
            else:
                self._check_edits(group)
                pending += [group[len(group) // 2 :], group[: len(group) // 2]] if len(group) > 1 else []
        return good

    def _cited(self, group: Sequence[SourceRow], trial: Assignment, failure: Build) -> set[SourceRow]:
        """Return the rows whose own line an error cites, as a row's failed `static_assert` does."""
        changes, cited = changes_for(self._tables, trial), set()
        # Warnings and their notes cite lines too, so only what follows an error counts.
        reports = re.split(r"(?m)^(?=.*\b(?:error|warning)\b[^:\n]*:)", failure.output())
        errors = "".join(each for each in reports if re.match(r".*\berror\b", each))
        for file, text in changes.items():
            lines = text.split("\n")
            numbers = re.findall(rf"\b{re.escape(PurePosixPath(file).name)}[:(](\d+)", errors)
            quoted = {lines[int(each) - 1] for each in numbers if 0 < int(each) <= len(lines)}
            cited |= {row for row in group if (own := row.text(trial[row])) and any(own in e for e in quoted)}
        return cited

    def _check_edits(self, rows: Sequence[SourceRow]) -> None:
        """Raise if the code around the rows is at fault, which no search among the rows would find."""
        changes: dict[str, str] = {}
        for table in self._tables:
            if any(row.table == table.spec.name for row in rows):
                changes = table.write({}, changes)
        build = self._builder.attempt("the space's edits without any row", changes, keep=False, retry=True)
        if not build.succeeded:
            raise AutotuneError(
                f"The space's edits do not compile, even without any row. The log is {build.log}."
                f"{build.errors()}"
            )

    def _attempt(self, label: str, assignment: Assignment, *, keep: bool) -> Build:
        return self._builder.attempt(
            label, changes_for(self._tables, assignment), keep=keep, retry=self._retry
        )
