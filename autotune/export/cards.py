"""Tables for further cards of an arch, which an export treats as archs of their own."""

from collections.abc import Sequence
from dataclasses import dataclass

from autotune.errors import AutotuneError
from autotune.table import Table


@dataclass(frozen=True, kw_only=True)
class CardTable(Table):
    """The table of one card. Its `arch` is `ARCH/CARD`, to tell it from the arch's main table."""

    card: str


def real_arch(table: Table) -> str:
    return table.arch.removesuffix(f"/{table.card}") if isinstance(table, CardTable) else table.arch


def by_card(tables: Sequence[Table]) -> list[Table]:
    """Return the tables, with each but the first of an arch as a `CardTable`."""
    seen: dict[tuple[str, str], Table] = {}
    found: list[Table] = []
    for table in tables:
        card = str(table.provenance.get("device") or "")
        is_first = all(arch != table.arch for arch, _ in seen)
        if seen.get((table.arch, card)) == table:
            continue
        if (table.arch, card) in seen:
            raise AutotuneError(
                f"Two tables are for {table.arch}{card and f' on {card}'}, and an export holds one for each "
                "arch and card. Choose one."
            )
        if not is_first and not card:
            raise AutotuneError(
                f"Two tables are for {table.arch}, and the later one names no card. Choose one, or put that "
                "one first, so that it serves the arch's other cards."
            )
        renamed = CardTable(**{**vars(table), "arch": f"{table.arch}/{card}"}, card=card)
        seen[table.arch, card] = table
        found.append(table if is_first else renamed)
    return found
