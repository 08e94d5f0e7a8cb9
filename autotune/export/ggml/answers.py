"""What each of ggml's functions must return so that the table's choice runs.

While it is worked out, a result is the set of answers that would do. None among them is the existing code's.
"""

import ast
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias

from autotune.errors import AutotuneError, suggest
from autotune.export.decisions import Decision, If, Known, as_bound, as_subset, compared, results
from autotune.export.ggml import hooks as ggml
from autotune.export.ggml.archs import expert_batch_limit
from autotune.export.ggml.choices import Choice, choices, kinds_of, with_named_cut, with_stock_named
from autotune.export.ggml.returns import given_returns, holds_types
from autotune.export.ggml.site import path_named
from autotune.expr import Expr, outcomes, parse
from autotune.table import Table
from autotune.table.rule import resolve

_Allowed: TypeAlias = frozenset[str | None]
_EXISTING: _Allowed = frozenset([None])
# ggml has no MMQ for a dense product on these archs, whatever the batch.
_WITHOUT_MMQ = r"gfx900|sm_(5\d|60)"


class Answers:
    """One table, and the functions that decide for its operation. `options` may hold `into` and `returns`."""

    def __init__(self, table: Table, options: Mapping[str, Any]) -> None:
        self.table = table = with_named_cut(table)
        kinds = kinds_of(table) | {"can_use_vector_kernel": "bool", "gqa_opt_applies": "bool"}
        self.known, names = Known(kinds), list(resolve(table).requires)  # type: ignore[arg-type]
        for axis in table.axes:
            if axis.name == "type" and not holds_types(axis.name, set(axis.values or ["f16"])):
                raise AutotuneError(f"The axis type holds {', '.join(axis.values or ())}, and no ggml types.")
        if "into" in options:
            self.hooks: tuple[ggml.Hook, ...] = (_hook_named(table, options["into"]),)
            self._returns, self._paths = given_returns([table], options.get("returns", {})), {}
            if not self._returns:
                raise AutotuneError(f"--into needs what to return, as in --returns {names[0]}=true.")
            # Mat-vec kernels exist only for small batches, whichever build chose them.
            limit = ggml.possible(self.hooks[0].path, self.hooks, table.arch) if "n" in kinds else "True"
            possible = {name: parse(limit) for name, each in self._returns.items() if each == "true"}
        else:
            if "returns" in options:
                raise AutotuneError("--returns needs --into, as in --into should_use_mmq.")
            self.hooks, self._returns = _hooks_for(table, set(map(path_named, names))), {}
            paths = {
                each for hook in self.hooks for each in ([hook.path, "blas"] if hook.path else hook.returns)
            }
            self._paths = {name: path_named(name) for name in names if path_named(name) in paths}
            possible = {
                name: parse(ggml.possible(path, self.hooks, table.arch)) for name, path in self._paths.items()
            }
        # A table without the batch as an axis leaves the limit on it to the lines themselves.
        self.known = Known(
            {"n": "int", "head_size": "int", "heads": "int", "kv_heads": "int", **self.known.kinds}
        )
        if self.hooks == ggml.ATTENTION and (sizes := head_sizes(table)):
            self.known = replace(self.known, bounds={"head_size": sizes})
        self._choices = choices(table, self.known, possible)
        if self._paths:
            self._choices = with_stock_named(table, self._choices, self.known, possible)
        kept = outcomes(table.incumbent) if isinstance(table.incumbent, Expr) else frozenset()
        chosen = {each.variant for each in results(self._choices) if not each.is_kept}
        if odd := sorted(chosen - {*self._paths, *self._returns, *kept, "stock"}):
            raise AutotuneError(
                f"The variant {odd[0]} is not one of ggml's paths. Name the function and what it returns, as "
                f"in --into should_use_mmq --returns {odd[0]}=true, or use --format ggml."
            )

    def of(self, hook: ggml.Hook) -> Decision:
        """Return the decision for one function, which is None if that needs no change."""
        if self._paths and hook.path and not self._was_compared(hook):
            return None
        usual = None if re.fullmatch(_WITHOUT_MMQ, self.table.arch) and hook.path == "mmq" else hook.usual

        def allowed(choice: Choice, known: Known) -> Decision:
            ours = self._answers(hook, choice.variant)
            theirs = self._answers(hook, choice.existing)
            if choice.is_kept or len(ours) > 1 or (len(theirs) == 1 and ours == theirs):
                ours |= _EXISTING
            if usual is None or not ours & {None, usual[1]} or (hook.is_limit and usual[1] == "true"):
                return ours
            return known.branch(parse(usual[0]), lambda _: ours | {None, usual[1]}, lambda _: ours)

        decision = _single_answers(self._listed_only(self.known.mapped(self._choices, allowed)), self.known)
        return self.known.mapped(decision, lambda answer, _: answer)

    def _was_compared(self, hook: ggml.Hook) -> bool:
        """Return whether the function's path was measured against something that follows it."""
        order = [*(each.path for each in self.hooks), "blas"]
        measured = {self._paths.get(name, "blas") for name in resolve(self.table).requires}
        smallest = next((axis.low or 1 for axis in self.table.axes if axis.name == "n"), 1)
        in_reach = hook.path in self._paths.values() and smallest <= ggml.LARGEST_BATCH.get(
            hook.path, smallest
        )
        return in_reach and not measured.isdisjoint(order[order.index(hook.path) + 1 :])

    def _answers(self, hook: ggml.Hook, variant: str | None) -> _Allowed:
        if variant in self._returns:
            answer = self._returns[variant]
        elif (path := self._paths.get(variant or "")) is None:
            return _EXISTING
        elif not hook.path:
            answer = hook.returns[path]
        elif path in [each.path for each in self.hooks[: self.hooks.index(hook)]]:
            # An earlier function has taken the problem, so this one is not asked.
            return frozenset(["true", "false"])
        else:
            answer = "true" if path == hook.path else "false"
        # The existing limit holds wherever the path was measured to run.
        return _EXISTING if hook.is_limit and answer == "true" else frozenset([answer])

    def _listed_only(self, decision: Decision) -> Decision:
        """Return the decision with the existing code's answer for every type that was not measured."""
        if not (types := next((each.values for each in self.table.axes if each.name == "type"), None)):
            return decision
        listed = If(compared("type", ast.In(), types), decision, _EXISTING)
        return self.known.mapped(listed, lambda each, _: each)


def head_sizes(table: Table) -> tuple[int, int] | None:
    """Return the measured range of head sizes. Others have other kernels, so no rule extends to them."""
    found = [(a.low, a.high) for a in table.axes if a.name == "head_size"]
    return next(((int(low), int(high)) for low, high in found if low is not None and high is not None), None)


def as_limits(decision: Decision, arch: str) -> Any:
    """Return the largest batch for each type, or `NotImplemented` if the decision is not of that form."""
    if not isinstance(decision, If):
        return decision and "0"
    if as_subset(decision.test):
        yes, no = as_limits(decision.yes, arch), as_limits(decision.no, arch)
        return NotImplemented if NotImplemented in (yes, no) else If(decision.test, yes, no)
    bound = as_bound(decision.test)
    if not bound or (bound[0], decision.yes, decision.no) != ("n", None, "false"):
        return NotImplemented
    return f"std::min({present}, {bound[1]})" if (present := expert_batch_limit(arch)) else str(bound[1])


def _hooks_for(table: Table, paths: set[str]) -> tuple[ggml.Hook, ...]:
    axes = {axis.name for axis in table.axes}
    if table.arch.startswith("vulkan"):
        return ggml.VULKAN
    if "head_size" in axes or paths & {"vec", "tile", "mma"}:
        return ggml.ATTENTION
    if "experts" in axes:
        return ggml.EXPERTS
    is_float = bool(paths & {"mmvf", "mmf"})
    return (*ggml.FLOAT * is_float, *ggml.QUANTISED * (not is_float or bool(paths & {"mmvq", "mmq"})))


def _hook_named(table: Table, name: str) -> ggml.Hook:
    cuda = (*ggml.QUANTISED, *ggml.FLOAT, *ggml.ATTENTION)
    has_experts = any(axis.name == "experts" for axis in table.axes)
    listed = (*cuda, *ggml.EXPERTS) if has_experts else (*ggml.EXPERTS, *cuda)
    hooks = {
        re.sub("^ggml_(cuda|vk)_", "", each.function): each
        for each in (ggml.VULKAN if table.arch.startswith("vulkan") else listed)
    }
    if (short := re.sub("^ggml_(cuda|vk)_", "", name)) not in hooks:
        raise AutotuneError(
            f"--into: there is no function {name!r} for {table.arch}. {suggest(short, hooks)}"
        )
    return hooks[short]


def _single_answers(decision: Decision, known: Known) -> Decision:
    """Return the decision with one answer in each result, choosing so that few tests remain."""
    if isinstance(decision, If) and as_subset(decision.test):
        return If(decision.test, *(_single_answers(each, known) for each in (decision.yes, decision.no)))
    allowed: list[_Allowed] = list(results(decision))
    if all(None in each for each in allowed):
        return None
    # A rule that always answers is one `return`. Otherwise it should say no more than it must.
    if all(each - _EXISTING for each in allowed):
        decision = known.mapped(decision, lambda each, _: each - _EXISTING)
    return known.mapped(_merged(decision), lambda each, _: None if None in each else max(each))


def _merged(decision: Decision) -> Decision:
    """Return the decision with neighbouring results joined wherever one answer serves both."""
    if not isinstance(decision, If):
        return decision
    if common := reduce(frozenset.intersection, results(decision)):
        return common
    yes, no = _merged(decision.yes), _merged(decision.no)
    ours, theirs = as_bound(decision.test), as_bound(no.test) if isinstance(no, If) else None
    match yes, no:
        case frozenset(), If(test, frozenset() as after, rest) if ours and theirs and ours[0] == theirs[0]:
            if yes & after:
                return If(test, yes & after, rest)
    return If(decision.test, yes, no)
