"""Which cells exist, and the record of them that the store keeps."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from autotune.expr import TOOLCHAIN, compile_expr, fold, settle
from autotune.measure.executor import Executor
from autotune.results.model import Row, Run
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.examples import example_problems
from autotune.space.model import Space, VariantSpec, scalars
from autotune.space.toolchain import probe
from autotune.space.workload import declared_workload
from autotune.table import Tool, Variant


class Definition(Protocol):
    # Whether timing a cell again gives new samples.
    live: bool
    # Whether a reader of the results takes a missing cell for a variant that cannot run there.
    patchy: bool

    def suits_arch(self, variant: VariantSpec) -> bool: ...

    def admissible(self, variants: Sequence[VariantSpec], problem: Row) -> list[VariantSpec]: ...

    def incumbent(self, problem: Row) -> str | None: ...

    def source_hash(self, variant: VariantSpec) -> str: ...

    def run(self, variants: Sequence[VariantSpec]) -> Run: ...


class SpaceDefinition:
    """The cells of a space. `toolchain` and `records` are given when the cards are on other machines."""

    live, patchy = True, False

    def __init__(
        self,
        space: Space,
        executor: Executor,
        workload: Sequence[Row],
        toolchain: Mapping[str, Tool] | None = None,
        records: Sequence[Variant] = (),
    ) -> None:
        self._space, self._crew = space, executor
        self.facts = arch_facts(executor.setup.arch)
        self.toolchain = toolchain or probe(space, executor.setup.versions, self.facts)
        self.conditions = Conditions(space, self.facts, self.toolchain)
        self._workloads = (list(declared_workload(space, self.facts)), workload)
        self._records = {each.name: each for each in records}
        versions = {name: tool.version for name, tool in self.toolchain.items()}
        self._incumbent = space.incumbent and compile_expr(
            settle(space.incumbent, {**self.facts, **space.features}, versions), space.axis_names
        )

    def suits_arch(self, variant: VariantSpec) -> bool:
        return self.conditions.suits_arch(variant)

    def admissible(self, variants: Sequence[VariantSpec], problem: Row) -> list[VariantSpec]:
        return [variant for variant in variants if self.conditions.admits(variant, problem)]

    def incumbent(self, problem: Row) -> str | None:
        return self._incumbent(problem) if self._incumbent else None

    def source_hash(self, variant: VariantSpec) -> str:
        return self._record(variant).source_hash

    def run(self, variants: Sequence[VariantSpec]) -> Run:
        space, setup = self._space, self._crew.setup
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
            traffic=space.traffic and fold(space.traffic, self.facts),
            copy_bytes_per_s=setup.copy_bytes_per_s,
        )

    def _record(self, variant: VariantSpec) -> Variant:
        if variant.name not in self._records:
            examples = example_problems(self._space, self.conditions, variant, *self._workloads)
            source_hash = self._crew.source_hash(variant, examples)
            params = scalars(variant.params)
            self._records[variant.name] = Variant(
                variant.name, variant.requires, None, source_hash, params, variant.returns
            )
        return self._records[variant.name]
