"""What the user said about the columns of some tables, and what the readers did with them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from autotune.errors import AutotuneError, suggest
from autotune.results.text.sheets import Sheet, key

# A tidy CSV marks the columns that hold the variants' parameters with this prefix.
PARAMS_PREFIX = "params."
_REMARKS = re.compile(r"notes?|comments?|remarks?|timestamp")
_REPEATS = re.compile(r"(run|rep|repeat|repetition|trial)(_(id|idx|index|no|number))?")


def bookkeeping(sheet: Sheet, titles: Sequence[str]) -> dict[str, str]:
    """Return the reason for each of these columns that only numbers the rows or remarks on them."""
    reasons, rows = {}, len(sheet.rows)
    for title in titles:
        cells = sheet.rows[title].cat.categories
        if _REMARKS.fullmatch(key(title)):
            reasons[title] = "it holds remarks"
        elif _REPEATS.fullmatch(key(title)) and all(map(str.isdecimal, cells)) and 2 * len(cells) <= rows:
            reasons[title] = "it numbers the repeats"
        # pandas writes its index under no title, and reads that back as `Unnamed: 0`.
        elif key(title) in ("column_1", "unnamed_0") and set(cells) == set(map(str, range(rows))):
            reasons[title] = "it numbers the rows"
    return reasons


@dataclass(frozen=True)
class Columns:
    """The columns that the user named with --ignore and --params."""

    ignore: Collection[str] = ()
    params: Collection[str] = ()
    # Readers add the titles that they saw, and the reason for each column that they skipped.
    seen: set[str] = field(default_factory=set)
    skipped: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if both := [name for name in self.params if self.is_ignored(name)]:
            raise AutotuneError(f"--ignore and --params both name {both[0]}. Leave it out of one.")

    def is_ignored(self, title: str) -> bool:
        return key(title.removeprefix(PARAMS_PREFIX)) in map(key, self.ignore)

    def is_parameter(self, title: str) -> bool:
        named = title.lower().startswith(PARAMS_PREFIX) or key(title) in map(key, self.params)
        return named and not self.is_ignored(title)

    def refuse_unknown(self, source: str) -> None:
        """Raise if the user named a column that no table has."""
        titles = {each.removeprefix(PARAMS_PREFIX) for each in self.seen}
        for names, purpose in ((self.ignore, "to ignore"), (self.params, "for --params")):
            for name in names:
                if key(name.removeprefix(PARAMS_PREFIX)) not in map(key, titles):
                    raise AutotuneError(
                        f"{source}: there is no column {name!r} {purpose}. {suggest(name, titles)}"
                    )
