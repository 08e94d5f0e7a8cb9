"""Applying a space's edits to the texts of a checkout, in memory."""

import re
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from autotune.errors import AutotuneError
from autotune.source.checkout import Changes, Checkout
from autotune.source.schema import Edit
from autotune.space.catalogue import arch_facts


class Templates:
    """Renders a space's Jinja templates for one card. They see `arch`, `card` and the prelude's names."""

    def __init__(self, space_path: Path, prelude: str | None, arch: str, card: str) -> None:
        self._space_path = space_path
        self._jinja = ImmutableSandboxedEnvironment(
            loader=jinja2.FileSystemLoader(space_path.parent, encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            finalize=c_literal,
        )
        facts = {name.removeprefix("arch."): value for name, value in arch_facts(arch).items()}
        # The card's name goes into comments, so it must not be able to end one.
        self._jinja.globals.update(arch=SimpleNamespace(**facts), card=re.sub(r"[^\w ().,+-]", " ", card))
        if prelude is not None:
            try:
                names = vars(self._jinja.get_template(prelude).module)
            except jinja2.TemplateError as error:
                raise self._mistake(error) from error
            self._jinja.globals.update({name: each for name, each in names.items() if name[0] != "_"})

    def render(self, template: str, **values: Any) -> str:
        try:
            return self._jinja.from_string(template).render(values)
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError) as error:
            raise self._mistake(error) from error

    def _mistake(self, error: Exception) -> AutotuneError:
        cause = f"there is no file {error}" if isinstance(error, jinja2.TemplateNotFound) else error
        return AutotuneError(f"{self._space_path}: source: a template cannot be rendered: {cause}.")


def c_literal(value: Any) -> Any:
    """Return a boolean as C spells it, and anything else unchanged."""
    return str(value).lower() if isinstance(value, bool) else value


def compile_pattern(pattern: str, flags: int = 0) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE | flags)
    except re.error as error:
        raise AutotuneError(f"`{pattern}` is not a regular expression: {error}.") from error


def rendered(edits: Iterable[Edit], templates: Templates, **values: Any) -> list[Edit]:
    """Return the edits with their templates filled in, without those whose text is then empty."""
    done = []
    for edit in edits:
        given = edit.model_dump(include={"before", "after", "replace", "create"}, exclude_none=True)
        texts = {key: templates.render(text, **values) for key, text in given.items()}
        if any(text.strip() for text in texts.values()):
            done.append(edit.model_copy(update={"file": templates.render(edit.file, **values), **texts}))
    return done


def apply_edits(checkout: Checkout, edits: Iterable[Edit], earlier: Changes | None = None) -> dict[str, str]:
    """Return `earlier` with the rendered edits applied in order."""
    changes = dict(earlier or {})
    for edit in edits:
        if edit.create is not None:
            changes[checkout.place_new(edit.file)] = edit.create
            continue
        path = checkout.find(edit.file)
        text = changes[path] if path in changes else checkout.text(path)
        for match in reversed(_matches(checkout, path, text, edit)):
            start, end, new = _splice(text, match, edit)
            text = text[:start] + new + text[end:]
        changes[path] = text
    return changes


def check_patterns(checkout: Checkout, edits: Iterable[Edit]) -> None:
    """Raise for a pattern that does not match, before a build is spent. It needs no arch."""
    for edit in edits:
        if edit.pattern is not None and "{" not in edit.file:
            path = checkout.find(edit.file)
            _matches(checkout, path, checkout.text(path), edit)


def no_match(file: Path, pattern: str, found: str) -> AutotuneError:
    return AutotuneError(
        f"{file}: the pattern `{pattern}` {found}. The source has probably changed since the space was "
        "written. Change the pattern in the space, or in a copy of a built-in one."
    )


def _matches(checkout: Checkout, path: str, text: str, edit: Edit) -> list[re.Match[str]]:
    assert edit.pattern is not None
    matches = list(compile_pattern(edit.pattern).finditer(text))
    if len(matches) != edit.count:
        found = f"matches {len(matches)} times, not {edit.count}" if matches else "no longer matches"
        raise no_match(checkout.root / path, edit.pattern, found)
    return matches


def _splice(text: str, match: re.Match[str], edit: Edit) -> tuple[int, int, str]:
    """Return the span of `text` that the edit replaces, and the new text."""
    if edit.replace is not None:
        return match.start(), match.end(), edit.replace
    lines = (edit.before or edit.after or "").removesuffix("\n")
    if edit.before is not None:
        start = text.rfind("\n", 0, match.start()) + 1
        return start, start, f"{lines}\n"
    end = f"{text}\n".index("\n", max(match.start(), match.end() - 1))
    return end, end, f"\n{lines}"
