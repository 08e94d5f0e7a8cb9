"""The variants that parameter searches have found, as the store remembers them."""

import hashlib
import itertools
import json
import math
import random
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from autotune.space.model import MAX_VARIANTS, Param, Space, Template, VariantSpec

# The start of a memo's key. Its value has `template` and `chosen`, which is None if the place is empty.
WINNER = "winner "


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:12]


def template_key(template: Template) -> str:
    """Return a key that survives edits of the template's lists of values and of its place in the file."""
    return digest([template.name, template.params, sorted({*template.grid, *template.search})])


def variant_of(space: Space, template: Template, chosen: Mapping[str, Param]) -> VariantSpec:
    """Return the declared variant with these parameters, or else a new one with a name of its own."""
    return _variants_of(space, template, [chosen])[0]


def configurations_of(space: Space, template: Template) -> list[VariantSpec]:
    """Return the variants that the template's `grid` and `search` can make, or a sample of too many."""
    values = choices(template)
    if math.prod(map(len, values.values())) <= MAX_VARIANTS:
        points = list(itertools.product(*values.values()))
    else:
        rng, starts = random.Random(0), (template.grid.get(e) or [template.params[e]] for e in values)
        points = list(itertools.product(*starts))
        points += [tuple(map(rng.choice, values.values())) for _ in range(MAX_VARIANTS - len(points))]
    return _variants_of(space, template, (dict(zip(values, e, strict=True)) for e in dict.fromkeys(points)))


def _variants_of(
    space: Space, template: Template, points: Iterable[Mapping[str, Param]]
) -> list[VariantSpec]:
    def identity(variant: VariantSpec) -> tuple[str, str]:
        return repr(sorted(variant.params.items())), variant.requires.text

    declared = {identity(each): each for each in reversed(space.variants)}
    names = {each.name for each in space.variants}
    # Templates may share a pattern of names, and then differ in parameters that it does not show.
    shared = sum(each.name == template.name for each in space.templates) > 1
    found = []
    for variant in map(template.variant, points):
        if same := declared.get(identity(variant)):
            found.append(same)
        elif shared or variant.name in names:
            found.append(replace(variant, name=f"{variant.name}_{digest(variant.params)[:4]}"))
        else:
            found.append(variant)
    return found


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
