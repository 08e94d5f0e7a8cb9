"""The problems of a space, each with its weight."""

import itertools
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from autotune.errors import AutotuneError, suggest
from autotune.expr import Value, compile_expr, evaluate, fold
from autotune.space.layers import layers_for
from autotune.space.model import AxisSpec, Space, WorkloadSpec
from autotune.space.operators import OPERATOR_AXES, Operator, read_operators
from autotune.table import AxisValue
from autotune.table.values import axis_value

MAX_PROBLEMS = 1_000_000
# Problems times variants. A sweep tests each for its `requires` before it times anything.
MAX_CELLS = 20_000_000
Workload: TypeAlias = dict[tuple[AxisValue, ...], float]

_log = logging.getLogger(__name__)


def value_of(axis: AxisSpec, given: Any, where: str) -> AxisValue:
    """Return `given` as a value of the axis. A category is matched in any letter case."""
    try:
        if isinstance(given, list | dict):
            raise AutotuneError(f"{axis.name} takes one value here, not {given!r}.")
        value = axis_value(axis.name, axis.kind, given)
    except AutotuneError as error:
        raise AutotuneError(f"{where}: {error}") from error
    if isinstance(value, int) and value % axis.step:
        raise AutotuneError(f"{where}: {axis.name} must be a multiple of {axis.step}, not {value}.")
    if isinstance(value, str) and value not in axis.values:
        known = {str(each).lower(): each for each in axis.values}
        if value.lower() not in known and not axis.open:
            hint = suggest(value, map(str, axis.values))
            raise AutotuneError(f"{where}: {axis.name} has no value {value!r}. {hint}")
        return known.get(value.lower(), value)
    return value


def declared_workload(space: Space, facts: Mapping[str, Value]) -> Workload:
    """Return the problems that the space lists for an arch. The weights of a repeated problem add up."""
    workload: Workload = defaultdict(float)
    for number, entry in enumerate(space.workload, 1):
        if not evaluate(entry.when, facts):
            continue
        weigh = compile_expr(fold(entry.weight, {**facts, **space.features}), space.axis_names)
        described = [each.axes for each in entry.operators] or [{}]
        for case in ({**sizes, **listed} for sizes in described for listed in entry.cases):
            where = f"{space.path}: workload[{number}]"
            choices = [_choices(entry, case, axis, where) for axis in space.axes]
            _limit(space, len(workload) + math.prod(map(len, choices)))
            for row in itertools.product(*choices):
                if not 0 <= (weight := weigh(row)) < math.inf:
                    raise AutotuneError(f"{space.path}: workload[{number}].weight is {weight} for {row}.")
                if weight:
                    workload[row] += weight
    if not workload:
        raise AutotuneError(f"{space.path}: no workload entry gives a problem on {facts['arch.name']}.")
    return dict(workload)


def _choices(
    entry: WorkloadSpec, case: Mapping[str, AxisValue], axis: AxisSpec, where: str
) -> Sequence[AxisValue]:
    if axis.name in case:
        return (case[axis.name],)
    if axis.name in entry.formulas:
        return [value_of(axis, evaluate(each, case), where) for each in entry.formulas[axis.name]]
    return entry.values.get(axis.name, axis.values)


def with_operators(space: Space, paths: Sequence[str | PathLike[str]]) -> Space:
    """Return the space with the matrices that `--operators` names, of which there may be none."""
    if not paths:
        return space
    if not any(entry.operators for entry in space.workload):
        raise AutotuneError(
            f"--operators needs a space whose workload has operators, and {space.name} has none."
        )
    distinct: dict[tuple[Any, ...], Operator] = {}
    for path in [paths] if isinstance(paths, str | PathLike) else paths:
        for operator in read_operators(Path(path).expanduser()):
            if (first := distinct.setdefault(space.describing(operator.axes), operator)) is not operator:
                _log.warning("%s has the sizes and counts of %s, which is timed for both.", operator, first)
    return replace(space, given_operators=tuple(distinct.values()))


def chosen_workload(
    space: Space, facts: Mapping[str, Value], model: Path | None, values: Mapping[str, Sequence[Any]]
) -> Workload:
    """Return the declared workload as `--operators`, `--model` and `--set` change it."""
    if space.given_operators:
        entries = (replace(e, operators=space.given_operators) for e in space.workload if e.operators)
        workload = dict.fromkeys(declared_workload(replace(space, workload=tuple(entries)), facts), 1.0)
    else:
        workload = declared_workload(space, facts)
    if model is not None:
        workload = _replace(space, workload, *_layers(space, model, "type" in values))
    for name, given in values.items():
        if name not in space.axis_names:
            raise AutotuneError(f"--set: there is no axis {name!r}. {suggest(name, space.axis_names)}")
        if name in OPERATOR_AXES and any(entry.operators for entry in space.workload):
            raise AutotuneError(f"--set: the operators set {name}. Give other matrices with --operators.")
        if not given:
            raise AutotuneError(f"--set {name} needs at least one value.")
        axis = space.axes[space.axis_names.index(name)]
        workload = _replace(space, workload, (name,), {(value_of(axis, each, "--set"),): 1 for each in given})
    for holds in (compile_expr(each, space.axis_names) for each in space.conditions):
        workload = {problem: weight for problem, weight in workload.items() if holds(problem)}
    if not workload:
        wanted = " and ".join(f"`{each}`" for each in space.conditions if each.names)
        raise AutotuneError(f"--set: none of the problems meets {wanted}.")
    return workload


def _replace(space: Space, workload: Workload, names: Sequence[str], new: Mapping[Any, float]) -> Workload:
    slots = [space.axis_names.index(name) for name in names]
    rest: dict[tuple[Any, ...], list[float]] = defaultdict(list)
    for row, weight in workload.items():
        rest[tuple(None if slot in slots else value for slot, value in enumerate(row))].append(weight)
    _limit(space, len(rest) * len(new))
    replaced: Workload = {}
    for (values, count), (row, weights) in itertools.product(new.items(), rest.items()):
        by_slot = dict(zip(slots, values, strict=True))
        replaced[tuple(by_slot.get(slot, each) for slot, each in enumerate(row))] = (
            count * sum(weights) / len(weights)
        )
    return replaced


def _layers(space: Space, model: Path, any_type: bool) -> tuple[list[str], Counter[tuple[Any, ...]]]:
    """Return the axes that the model sets, and how often a token passes each combination of their values."""
    layers = layers_for(space.axis_names, space.name, model)
    names = list(layers[0].values)
    type_axis = space.axes[space.axis_names.index("type")] if "type" in names else None
    known = {str(each).lower(): str(each) for each in (type_axis.values if type_axis else ())}
    counts: Counter[tuple[Any, ...]] = Counter()
    skipped: Counter[str] = Counter()
    for layer in layers:
        values = dict(layer.values)
        if type_axis is not None:
            name = values["type"]
            if not (any_type or type_axis.open or name.lower() in known):
                skipped[name] += layer.count
                continue
            values["type"] = "" if any_type else known.get(name.lower(), name)
        counts[tuple(values.values())] += layer.count
    summary = ", ".join(f"{count} {name}" for name, count in skipped.most_common())
    if not counts:
        raise AutotuneError(
            f"{model}: its matrices are {summary}, and {space.name} has {', '.join(known.values())}. "
            "Pass --set type=... to use its shapes with other types."
        )
    if skipped:
        _log.warning("%s: skipping matrices of types that %s lacks: %s.", model, space.name, summary)
    return names, counts


def _limit(space: Space, count: int) -> None:
    if count > MAX_PROBLEMS:
        raise AutotuneError(
            f"{space.path}: {count:,} problems is over the limit of {MAX_PROBLEMS:,}. List fewer values."
        )
    if count * len(space.variants) > MAX_CELLS:
        raise AutotuneError(
            f"{space.path}: {count:,} problems times {len(space.variants):,} variants is over the limit of "
            f"{MAX_CELLS:,} cells. List fewer values, or move some from `grid` to `search`."
        )
