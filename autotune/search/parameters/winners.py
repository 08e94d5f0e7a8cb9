"""The variants that parameter searches have found, as the store remembers them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from autotune.space.model import Param, Space, Template, VariantSpec

# The start of a memo's key. Its value has `template` and `chosen`, which is None if no trial won the region.
WINNER = "winner "


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:12]


def template_key(template: Template) -> str:
    """Return a key that survives edits of the template's lists of values and of its place in the file."""
    return digest([template.name, template.params, sorted({*template.grid, *template.search})])


def variant_of(space: Space, template: Template, chosen: Mapping[str, Param]) -> VariantSpec:
    """Return the declared variant with these parameters, or else a new one with a name of its own."""
    variant = template.variant(chosen)
    for declared in space.variants:
        if (declared.params, declared.requires.text) == (variant.params, variant.requires.text):
            return declared
    # Templates may share a pattern of names, and then differ in parameters that it does not show.
    shared = sum(each.name == template.name for each in space.templates) > 1
    if shared or any(each.name == variant.name for each in space.variants):
        return replace(variant, name=f"{variant.name}_{digest(variant.params)[:4]}")
    return variant


def stored_winners(space: Space, memos: Mapping[str, Any]) -> list[VariantSpec]:
    """Return the stored winners that the space can still make, and does not declare."""
    templates = {template_key(each): each for each in space.templates if each.search}
    declared = {each.name for each in space.variants}
    winners = {}
    for key, memo in memos.items():
        template = templates.get(memo["template"]) if key.startswith(WINNER) else None
        if template and memo["chosen"] is not None:
            values = choices(template)
            if all(value in values[name] for name, value in memo["chosen"].items()):
                variant = variant_of(space, template, memo["chosen"])
                winners[variant.name] = variant
    return [winners[name] for name in sorted(winners.keys() - declared)]


def choices(template: Template) -> dict[str, tuple[Param, ...]]:
    """Return the values that each parameter may take, with its starting ones. Numbers are sorted."""
    found = {}
    for name in {**template.grid, **template.search}:
        start = template.grid.get(name) or (template.params[name],)
        values = tuple(dict.fromkeys((*template.search.get(name, ()), *start)))
        found[name] = values if any(isinstance(each, str) for each in values) else tuple(sorted(values))
    return found
