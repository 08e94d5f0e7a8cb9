"""What has changed since a table was measured. The `changed_` functions give a sentence for each cause."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from autotune.devices import plugin_for_arch
from autotune.devices.protocol import Target
from autotune.expr import Expr, parse
from autotune.learn.data.choices import nameable
from autotune.measure.definition import MOST_LISTED
from autotune.results.model import Row
from autotune.runners.plugin import plugin_of
from autotune.runners.protocol import Setup
from autotune.search.parameters.winners import choices, variant_of
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.examples import example_problems
from autotune.space.model import Space, VariantSpec, scalars
from autotune.space.toolchain import probe
from autotune.space.workload import declared_workload
from autotune.table import Table, Variant
from autotune.table.source_hash import same_source
from autotune.table.values import listed


def recorded(table: Table, key: str) -> Mapping[str, Any]:
    """Return one section of the table's provenance, or an empty one if it is missing or malformed."""
    part = table.provenance.get(key)
    return part if isinstance(part, Mapping) else {}


def changed_axes(table: Table, space: Space) -> list[str]:
    then, now = (", ".join(f"{a.name} ({a.kind})" for a in each.axes) for each in (table, space))
    return [] if then == now else [f"the axes were {then}, and are now {now}"]


def current_variants(table: Table, space: Space) -> dict[str, VariantSpec]:
    """Return the space's variants for the table's arch, and the search winners that it can still make."""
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
    """Return the space with a variant for each build in the table, although `--variant` named none."""
    measured, declared = ({each.name for each in part.variants} for part in (table, space))
    kept = [each for each in space.variants if each.name in measured or not each.params.get("optional")]
    labels = sorted(measured - declared) if space.runner.get("any_builds") else []
    return replace(space, variants=(*kept, *(VariantSpec(each, {}, parse("True")) for each in labels)))


def changed_space(table: Table, space: Space, variants: Mapping[str, VariantSpec]) -> Iterator[str]:
    """Yield the changes that the space file and the arch catalogue show by themselves."""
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
    # The table of a large grid lists only the variants that were tried.
    if "max_variants" not in recorded(table, "options") and len(variants) <= MOST_LISTED:
        for name in sorted(variants.keys() - {each.name for each in table.variants}):
            yield f"the variant {name} is new"


def changed_sources(
    table: Table,
    space: Space,
    source_hash: Callable[[VariantSpec, Sequence[Row]], str],
    setup: Setup,
    measured: Sequence[Row],
) -> Iterator[str]:
    """Compare each variant's hash with the table's. `measured` are some of the table's problems."""
    facts, variants = arch_facts(table.arch), current_variants(table, space)
    # The table's tool versions, and not this machine's, decide which problems a variant ran.
    conditions = Conditions(space, facts, {**probe(space, setup.versions), **table.toolchain})
    declared = declared_workload(space, facts)

    def is_unchanged(then: Variant, now: VariantSpec) -> bool:
        # A sweep hashes the code that its own problems reach only if the space declares none for the variant.
        examples = (example_problems(space, conditions, now, declared, swept) for swept in ([], measured))
        return any(same_source(source_hash(now, each), then.source_hash) for each in examples)

    changed = [
        then.name
        for then in table.variants
        if (now := variants.get(then.name))
        and then.source_hash
        and scalars(now.params) == then.params
        and not is_unchanged(then, now)
    ]
    if changed:
        what = "source" if plugin_of(space).compiles_kernels else "build or command"
        yield f"the {what} of {listed(changed, 30)} has changed"


def recorded_target(table: Table) -> Target:
    """Return the target that the table was measured on."""
    plugin, units = plugin_for_arch(table.arch), str(recorded(table, "fingerprint").get("compute_units"))
    return Target(plugin.name if plugin else "cpu", table.arch, int(units) if units.isdecimal() else 1)


def setup_without_device(table: Table, space: Space) -> Setup:
    """Return the part of a kernel runner's setup that the space decides, with the table's tool versions."""
    launch = space.timing.launch if recorded_target(table).is_gpu else "plain"
    versions = {name: str(tool.version) if tool.version else None for name, tool in table.toolchain.items()}
    return Setup(table.arch, {"timing": f"{space.timing.weights} weights, {launch} launches"}, versions)


def changed_setup(table: Table, space: Space, setup: Setup, *, attached: bool) -> Iterator[str]:
    """Compare fingerprints and tool versions. Without the device, an unreadable version is no change."""
    tools = probe(space, setup.versions)
    versions = {name: tools[name].version for name in (tools if attached else space.toolchain)}
    then = {name: str(tool.version or "unknown") for name, tool in table.toolchain.items()}
    then |= recorded(table, "fingerprint")
    now = {
        name: str(version or "unknown")
        for name, version in versions.items()
        if (name in table.toolchain or name in space.toolchain) and (attached or version)
    } | dict(setup.fingerprint)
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
    """Return the conditions that `and` joins."""
    if condition is None:
        return set()
    if isinstance(tree := condition.tree, ast.BoolOp) and isinstance(tree.op, ast.And):
        return set().union(*(_terms(Expr.of(each)) for each in tree.values))
    return {condition.text} - {"True"}
