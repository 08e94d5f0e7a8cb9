"""What has changed since a table was measured. Each function gives a sentence for each cause."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from autotune.expr import Expr, parse
from autotune.learn.data.choices import nameable
from autotune.measure.executor import LocalExecutor
from autotune.results.model import Row
from autotune.runners.kernel.runner import KernelRunner
from autotune.runners.protocol import Runner
from autotune.search.parameters.winners import choices, variant_of
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.model import Space, VariantSpec, scalars
from autotune.space.toolchain import probe
from autotune.sweep.definition import SpaceDefinition
from autotune.table import Table, Variant


def recorded(table: Table, key: str) -> Mapping[str, Any]:
    """One part of the provenance, which is free-form."""
    part = table.provenance.get(key)
    return part if isinstance(part, Mapping) else {}


def changed_axes(table: Table, space: Space) -> list[str]:
    then, now = (", ".join(f"{a.name} ({a.kind})" for a in each.axes) for each in (table, space))
    return [] if then == now else [f"the axes were {then}, and are now {now}"]


def current_variants(table: Table, space: Space) -> dict[str, VariantSpec]:
    """The space's variants for the table's arch, with the winners of searches that it can still make."""
    found = {each.name: each for each in space.variants}
    for variant in table.variants:
        for template in space.templates:
            values = choices(template) if template.search and variant.name not in found else {}
            if values and all(variant.params.get(name) in listed for name, listed in values.items()):
                made = variant_of(space, template, {name: variant.params[name] for name in values})
                if made.name == variant.name:
                    found[made.name] = made
    conditions = Conditions(space, arch_facts(table.arch), {})
    return {name: each for name, each in found.items() if conditions.suits_arch(each)}


def without_builds(table: Table, space: Space) -> Space:
    """The space with the variants that it would have, were the builds of the table named again."""
    measured, declared = ({each.name for each in part.variants} for part in (table, space))
    kept = [each for each in space.variants if each.name in measured or not each.params.get("optional")]
    labels = sorted(measured - declared) if space.runner.get("any_builds") else []
    return replace(space, variants=(*kept, *(VariantSpec(each, {}, parse("True")) for each in labels)))


def changed_space(table: Table, space: Space, variants: Mapping[str, VariantSpec]) -> Iterator[str]:
    """Changes that the space file and the arch catalogue show by themselves."""
    for axis, spec in zip(table.axes, space.axes, strict=True):
        if not spec.open and (gone := [each for each in axis.values or () if each not in spec.values]):
            yield f"the axis {axis.name} no longer has {', '.join(gone)}"
    for name, then in table.features.items():
        # The learner adds features of its own, which the space does not know.
        if space.features.get(name, then) != then:
            yield f"the feature {name} was `{then}`, and is now `{space.features[name]}`"
    facts = arch_facts(table.arch)
    for name, fact in table.facts.items():
        if facts.get(name) != fact:
            yield f"{name} was {fact}, and is now {facts.get(name)}"
    for variant in table.variants:
        if variant.name in variants:
            yield from _changed_variant(table, variant, variants[variant.name])
        else:
            yield f"the space no longer has the variant {variant.name} on {table.arch}"
    if "max_variants" not in recorded(table, "options"):
        for name in sorted(variants.keys() - {each.name for each in table.variants}):
            yield f"the variant {name} is new"


def changed_sources(
    table: Table, space: Space, runner: Runner, variants: Mapping[str, VariantSpec], measured: Sequence[Row]
) -> Iterator[str]:
    """`measured` are some of the problems that the table was fitted on."""
    # A sweep hashes the code that its own problems reach only if the space declares none for the variant.
    definitions = [SpaceDefinition(space, LocalExecutor(runner), workload) for workload in ([], measured)]
    for each in definitions:
        # Which code a variant reaches is settled by the versions of then, and not by this machine's.
        each.conditions = Conditions(space, each.facts, {**each.toolchain, **table.toolchain})
    changed = [
        then.name
        for then in table.variants
        if (now := variants.get(then.name))
        and then.source_hash
        and scalars(now.params) == then.params
        and all(each.source_hash(now) != then.source_hash for each in definitions)
    ]
    if changed:
        what = "source" if isinstance(runner, KernelRunner) else "build or command"
        yield f"the {what} of {', '.join(changed)} has changed"


def changed_setup(table: Table, space: Space, runner: Runner, *, attached: bool) -> Iterator[str]:
    """Without the device, only what this machine can know counts: an unreadable version is no change."""
    tools = probe(space, runner.setup.versions)
    versions = {name: tools[name].version for name in (tools if attached else space.toolchain)}
    then = {name: str(tool.version or "unknown") for name, tool in table.toolchain.items()}
    then |= recorded(table, "fingerprint")
    now = {
        name: str(version or "unknown")
        for name, version in versions.items()
        if (name in table.toolchain or name in space.toolchain) and (attached or version)
    } | dict(runner.setup.fingerprint)
    for key in sorted({*then, *now} if attached else {*then} & {*now}):
        if then.get(key) != now.get(key):
            yield f"{key} was {then.get(key, 'not set')}, and is now {now.get(key, 'not set')}"


def _changed_variant(table: Table, then: Variant, now: VariantSpec) -> Iterator[str]:
    params = scalars(now.params)
    for name in sorted({*then.params, *params}):
        if then.params.get(name) != params.get(name):
            was, has = (each.get(name, "not set") for each in (then.params, params))
            yield f"the parameter {name} of {then.name} was {was}, and is now {has}"
    # A fit adds terms for --requires, and to keep the incumbent's variants away from their failures.
    may_add = then.name in (*recorded(table, "options").get("requires", ()), *nameable(table.incumbent))
    old, new = _terms(then.requires), _terms(now.requires)
    if not (new <= old if may_add else new == old):
        yield f"{then.name} required `{then.requires}`, and now requires `{now.requires}`"
    if then.returns != now.returns:
        yield f"{then.name} returned `{then.returns}`, and now returns `{now.returns}`"


def _terms(condition: Expr | None) -> set[str]:
    """The conditions that `and` joins."""
    if condition is None:
        return set()
    if isinstance(tree := condition.tree, ast.BoolOp) and isinstance(tree.op, ast.And):
        return set().union(*(_terms(Expr.of(each)) for each in tree.values))
    return {condition.text} - {"True"}
