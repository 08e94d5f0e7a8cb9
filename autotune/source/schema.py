"""The `[source]` table of a space. docs/source-trees.md explains its keys."""

from typing import Annotated, Any

from pydantic import Field

from autotune.errors import AutotuneError
from autotune.space.loading import built_in_spaces, load_space
from autotune.space.model import Space
from autotune.space.schema import Section, validated

_Values = Annotated[list[bool | int | float | str], Field(min_length=1)]


class Edit(Section):
    """One change to one file. `file` and the texts are templates, and an empty text changes nothing."""

    file: str
    pattern: str | None = None
    # How many times the pattern must match.
    count: Annotated[int, Field(ge=1)] = 1
    before: str | None = None
    after: str | None = None
    replace: str | None = None
    # The whole text of a new file, which needs no pattern.
    create: str | None = None


class RowTable(Section):
    """Constants to tune: one set of values for each row, where a problem reaches one row."""

    name: str
    when: str = "True"
    file: str | None = None
    within: str | None = None
    pattern: str | None = None
    keys: dict[str, str] = Field(default_factory=dict)
    prefer: str | None = None
    grid: Annotated[dict[str, _Values], Field(min_length=1)]
    requires: str = "True"
    edits: list[Edit] = Field(default_factory=list)


class SourceSection(Section):
    """Either `tables`, or `force` with `export` or `rule`."""

    prelude: str | None = None
    products: list[str] = Field(default_factory=list)
    params: dict[str, Any] = Field(default_factory=dict)
    limit_s: Annotated[float, Field(gt=0, le=604800)] = 86400.0
    notes: list[str] = Field(default_factory=list)
    force: list[Edit] = Field(default_factory=list)
    export: str | None = None
    rule: list[Edit] = Field(default_factory=list)
    tables: list[RowTable] = Field(default_factory=list)


def read_source(space: Space) -> SourceSection:
    """Return the space's `[source]` table, or raise about its first mistake."""
    if not space.source:
        others = ", ".join(name for name in built_in_spaces() if load_space(name).source)
        raise AutotuneError(
            f"{space.path}: --source needs a space with a [source] table, which says what to edit. "
            f"These have one: {others}."
        )
    try:
        section = validated(SourceSection, space.source, "source")
        _check(section, space)
    except AutotuneError as error:
        raise AutotuneError(f"{space.path}: {error}") from error
    return section


def _check(section: SourceSection, space: Space) -> None:
    if bool(section.tables) == bool(section.export or section.rule) or (section.tables and section.force):
        raise AutotuneError(
            "source: give either `tables`, to tune constants, or `export` or `rule`, to write a rule."
        )
    if section.tables and space.variants:
        raise AutotuneError("source.tables: the candidates are the variants, so leave out [[variants]].")
    if len({table.name for table in section.tables}) < len(section.tables):
        raise AutotuneError("source.tables: two tables have the same name.")
    for glob in section.products:
        if glob.startswith("/") or ".." in glob.split("/") or not glob.strip("."):
            raise AutotuneError(f"source.products: write a path or glob inside the checkout, not {glob!r}.")
    edits = {"force": section.force, "rule": section.rule}
    for number, table in enumerate(section.tables, 1):
        edits[f"tables[{number}].edits"] = table.edits
        if (table.file is None) != (table.pattern is None) or not (table.pattern or table.edits):
            raise AutotuneError(
                f"source.tables[{number}]: give `file` and `pattern` to find rows, or `edits` to add them."
            )
    for place, listed in edits.items():
        for number, edit in enumerate(listed, 1):
            texts = [edit.before, edit.after, edit.replace, edit.create]
            if texts.count(None) != len(texts) - 1 or (edit.pattern is None) != (edit.create is not None):
                raise AutotuneError(
                    f"source.{place}[{number}]: give `pattern` with one of `before`, `after` and `replace`, "
                    "or `create` alone."
                )
