"""Which cells of a space exist on a card, and the `Run` that describes them in the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from autotune.errors import AutotuneError
from autotune.expr import TOOLCHAIN, compile_expr, fold, fold_versions, outcomes
from autotune.measure.executor import Executor
from autotune.results.model import Row, Run
from autotune.runners.protocol import Setup
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.examples import example_problems
from autotune.space.model import Space, VariantSpec, scalars
from autotune.space.toolchain import probe
from autotune.space.workload import Workload, declared_workload
from autotune.table import Tool, Variant

# In a space with more variants, results list only those that have been tried.
MOST_LISTED = 1024


@dataclass(frozen=True)
class Description:
    """A card, and the sweep that would run on it."""

    setup: Setup
    workload: Workload
    run: Run
    toolchain: Mapping[str, Tool]

    @property
    def kind(self) -> str:
        """The card's name and arch. Each kind gets a run and a table of its own."""
        card = self.run.fingerprint.get("device", "?")
        return card if card == self.run.arch else f"{card} ({self.run.arch})"

    @property
    def traits(self) -> frozenset[tuple[str, str]]:
        """What must agree for cards to share a run."""
        sources = {f"the source of {each.name}": each.source_hash for each in self.run.variants}
        return frozenset({**self.run.fingerprint, **sources}.items())


def describe(space: Space, executor: Executor, workload: Workload) -> Description:
    """Describe the sweep on the machine that has the card, or raise if nothing could run there."""
    executor.validate(list(workload))
    definition = SpaceDefinition(space, executor, list(workload))
    variants, setup = list(filter(definition.suits_arch, space.variants)), executor.setup
    unlike = list({each.requires: each for each in variants}.values())
    if not any(definition.admissible(unlike, problem) for problem in workload):
        raise AutotuneError(f"{space.path}: no variant's `requires` holds on {setup.arch}.")
    run = definition.run(definition.always_listed(variants))
    return Description(replace(setup, usage=None), workload, run, definition.toolchain)


class SpaceDefinition:
    """The cells of a space. `toolchain` and `records` are given when the cards are on other machines."""

    # Whether a reader of the results takes a missing cell for a variant that cannot run there.
    sparse = False

    def __init__(
        self,
        space: Space,
        executor: Executor,
        workload: Sequence[Row],
        toolchain: Mapping[str, Tool] | None = None,
        records: Sequence[Variant] = (),
    ) -> None:
        self._space, self._executor = space, executor
        self.facts = arch_facts(executor.setup.arch)
        self.toolchain = probe(space, executor.setup.versions, self.facts) if toolchain is None else toolchain
        self.conditions = Conditions(space, self.facts, self.toolchain)
        self._workloads = cache(lambda: (list(declared_workload(space, self.facts)), workload))
        self._problem_count = len(workload)
        self._records = {each.name: each for each in records}
        versions = {name: tool.version for name, tool in self.toolchain.items()}
        self._incumbent = space.incumbent and compile_expr(
            fold_versions(space.incumbent, {**self.facts, **space.features}, versions), space.axis_names
        )

    def suits_arch(self, variant: VariantSpec) -> bool:
        return self.conditions.suits_arch(variant)

    def admissible(self, variants: Sequence[VariantSpec], problem: Row) -> list[VariantSpec]:
        return [variant for variant in variants if self.conditions.admits(variant, problem)]

    def condition_of(self, variant: VariantSpec) -> str:
        """Return a key that variants share if they are admissible on the same problems."""
        return variant.requires.text

    def always_listed(self, variants: Sequence[VariantSpec]) -> Sequence[VariantSpec]:
        """Return the variants that the run lists even before they are tried, which means hashing them."""
        if len(variants) <= MOST_LISTED:
            return variants
        named = {variants[0].name, *(outcomes(self._space.incumbent) if self._space.incumbent else ())}
        return [each for each in variants if each.name in named]

    def incumbent(self, problem: Row) -> str | None:
        return self._incumbent(problem) if self._incumbent else None

    def source_hash(self, variant: VariantSpec) -> str:
        return self._record(variant).source_hash

    def run(self, variants: Sequence[VariantSpec]) -> Run:
        space, setup = self._space, self._executor.setup
        incumbent = space.incumbent and fold(space.incumbent, self.facts)
        expressions = [*(each.requires for each in variants), *space.features.values(), incumbent]
        read = {name for expr in expressions if expr for name in expr.names}
        declared = {name: str(self.toolchain[name].version or "unknown") for name in space.toolchain}
        return Run(
            space=space.name,
            arch=setup.arch,
            axes={axis.name: axis.kind for axis in space.axes},
            variants=tuple(map(self._record, variants)),
            unit=setup.unit,
            features=space.features,
            incumbent=incumbent,
            group_by=space.group_by,
            facts={name: value for name, value in self.facts.items() if name in read},
            toolchain={name: tool for name, tool in self.toolchain.items() if TOOLCHAIN + name in read},
            fingerprint={**declared, **setup.fingerprint},
            notes=setup.notes,
            derived_features=space.derived_features,
            top_two=space.top_two,
            form=space.form,
            workload_problems=self._problem_count,
            traffic=space.traffic and fold(space.traffic, self.facts),
            copy_bytes_per_s=setup.copy_bytes_per_s,
        )

    def _record(self, variant: VariantSpec) -> Variant:
        if variant.name not in self._records:
            examples = example_problems(self._space, self.conditions, variant, *self._workloads())
            source_hash = self._executor.source_hash(variant, examples)
            params = scalars(variant.params)
            self._records[variant.name] = Variant(
                variant.name, variant.requires, None, source_hash, params, variant.returns
            )
        return self._records[variant.name]
