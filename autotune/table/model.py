"""What a table holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from autotune.expr import TOOLCHAIN, Expr, Kind, Value, Version, kind_of
from autotune.table.display import SHOWN, facts_html, tree_html
from autotune.table.nodes import Leaf, Node

AxisKind: TypeAlias = Literal["int", "float", "category"]
AxisValue: TypeAlias = int | float | str

MAX_DEPTH = 64
EXPR_KINDS: Mapping[AxisKind, Kind] = {"int": "int", "float": "float", "category": "str"}


@dataclass(frozen=True)
class Axis:
    """An axis and what was measured of it. A limit that is None is not tested by the lookup."""

    name: str
    kind: AxisKind
    low: int | float | None = None
    high: int | float | None = None
    values: tuple[str, ...] | None = None

    def covers(self, value: Any) -> bool:
        if self.kind == "category":
            return self.values is None or value in self.values
        return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)


@dataclass(frozen=True)
class Variant:
    """A variant and the conditions under which a lookup may return it."""

    name: str
    requires: Expr | None = None
    # The region in which it was measured, where that was inferred. It does not bind the incumbent.
    measured: Expr | None = None
    source_hash: str = ""
    params: Mapping[str, bool | int | float | str] = field(default_factory=dict)
    # The C expression that a ggml export returns for it.
    returns: str = ""


@dataclass(frozen=True)
class Tool:
    """A part of the toolchain that conditions read as `toolchain.NAME`."""

    # None if it could not be read.
    version: Version | None = None
    # Preprocessor expressions for the major, minor and patch numbers, as far as there are any.
    macros: tuple[str, ...] = ()
    header: str = ""


@dataclass(frozen=True)
class Table:
    """A decision tree for one space and one arch, with everything its expressions read."""

    space: str
    arch: str
    axes: tuple[Axis, ...]
    variants: tuple[Variant, ...]
    root: Node
    # The best single ranking. An unmeasured problem gets the incumbent, then this.
    overall: tuple[str, ...]
    # A feature may read the axes, the facts and earlier features.
    features: Mapping[str, Expr] = field(default_factory=dict)
    incumbent: "Expr | Table | None" = None
    outside: Literal["incumbent", "nearest"] = "nearest"
    # Keyed as expressions read them: `arch.family`.
    facts: Mapping[str, Value] = field(default_factory=dict)
    toolchain: Mapping[str, Tool] = field(default_factory=dict)
    # Plain JSON: where the data came from, the options of the fit, and its regret.
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def nodes(self) -> Iterator[Node]:
        """Yield every node, each before its children and `yes` before `no`."""
        pending = [self.root]
        while pending:
            node = pending.pop()
            yield node
            if not isinstance(node, Leaf):
                pending += [node.no, node.yes]

    @property
    def is_timed(self) -> bool:
        """False if the variants were only checked, as in Triton's interpreter. The notes then say so."""
        fingerprint = self.provenance.get("fingerprint")
        return not (isinstance(fingerprint, Mapping) and fingerprint.get("timing") == "none")

    def leaves(self) -> list[Leaf]:
        return [node for node in self.nodes() if isinstance(node, Leaf)]

    def input_kinds(self) -> dict[str, Kind]:
        """Return the kinds of the axes, facts and tools."""
        return {
            **{axis.name: EXPR_KINDS[axis.kind] for axis in self.axes},
            **{name: kind_of(value) for name, value in self.facts.items()},
            **dict.fromkeys((TOOLCHAIN + name for name in self.toolchain), "version"),
        }

    def terms(self) -> dict[str, str]:
        """Describe what the tree does not show: features, the incumbent, and unmeasured problems."""
        found = {f"feature {name}": expr.text for name, expr in self.features.items()}
        if isinstance(self.incumbent, Table):
            found["incumbent"] = "an earlier table"
        elif self.incumbent is not None:
            found["incumbent"] = self.incumbent.text
        if self.incumbent is not None:
            found["a ranking ends with"] = "the incumbent"
        fallback = ", else ".join(self.overall[:SHOWN]) if self.incumbent is None else "the incumbent"
        if any(axis.values is not None for axis in self.axes):
            found["an unmeasured value gets"] = fallback
        found["a size out of range gets"] = fallback if self.outside == "incumbent" else "the nearest leaf"
        return found

    def _repr_html_(self) -> str:
        count = len(self.leaves())
        title = f"{self.space} on {self.arch}: {count} {'leaf' if count == 1 else 'leaves'}"
        return facts_html(title, self.terms()) + tree_html(self.root, self.incumbent is not None)


def expressions_besides_features(table: Table) -> list[Expr]:
    """Return the incumbent, if it is an expression, and the variants' conditions."""
    conditions = (each for variant in table.variants for each in (variant.requires, variant.measured))
    return [each for each in (table.incumbent, *conditions) if isinstance(each, Expr)]
