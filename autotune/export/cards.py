"""Tables for further cards of an arch, which an export treats as archs of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from autotune.errors import AutotuneError
from autotune.export.c.syntax import string
from autotune.table import Table


@dataclass(frozen=True, kw_only=True)
class CardTable(Table):
    """Its `arch` is `ARCH/CARD`, so that it has a name apart from the table that serves other cards."""

    card: str

    @property
    def shared_arch(self) -> str:
        return self.arch.removesuffix(f"/{self.card}")


def real_arch(table: Table) -> str:
    return table.shared_arch if isinstance(table, CardTable) else table.arch


def card_tables(tables: Sequence[Table]) -> list[CardTable]:
    return [each for each in tables if isinstance(each, CardTable)]


def by_card(tables: Sequence[Table]) -> list[Table]:
    """The tables, of which the first of each arch serves every card that has none of its own."""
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
        seen[table.arch, card] = table
        found.append(
            table if is_first else CardTable(**{**vars(table), "arch": f"{table.arch}/{card}"}, card=card)
        )
    return found


def is_card(table: CardTable) -> str:
    """The test, in C, of the variable `card`."""
    return f"card != NULL && strcmp(card, {string(table.card)}) == 0"


def arch_from_card(tables: Sequence[Table], from_name: str, constant: Callable[[str], str]) -> list[str]:
    """The body of the C function that gives the arch's constant, or the card's if it has a table."""
    return [
        f"const int arch = {from_name}(name);",
        *(
            f"if (arch == {constant(each.shared_arch)} && {is_card(each)}) return {constant(each.arch)};"
            for each in card_tables(tables)
        ),
        "return arch;",
    ]
