"""`--trials`: the parameter search on a few problems, after which only its winners stay in the results.

A trial's times are ordinary cells. Those of the losers stay in the store, out of sight, for the next search.
"""

import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from autotune.learn.data.columns import Array
from autotune.results.model import Results, Row, Status
from autotune.search.earlier import start_from
from autotune.search.initial_design import even_order, size_of
from autotune.search.parameters.search import ParameterSearch
from autotune.search.parameters.winners import WINNER, choices, configurations_of, digest, template_key
from autotune.search.state import SweepState
from autotune.space.model import Template, VariantSpec

_log = logging.getLogger(__name__)
# The start of the key of a memo that lists a template's trials.
_TRIED = "tried "
# The trials' share of a time budget, and the share of that which is kept for timing the finalists.
_TIME_SHARE, _FINAL_SHARE = 0.5, 0.15
_PROBES, _FINALISTS_A_PROBE, _MOST_FINALISTS, _MOST_WINNERS = 12, 2, 16, 8
# A winner must gain this log time on some probe, and the second figure on the average probe.
_LEAST_GAIN, _LEAST_MEAN_GAIN = 0.01, 0.002
# A gain counts only on a probe where the winner is within this log time of every other template.
_FURTHEST_BEHIND = 0.25


def run_trials(sweep: SweepState, count: int, guides: Sequence[Results] = (), seed: int = 0) -> None:
    """Bring each template that has `search` up to `count` trials, and add the winners to the variants."""
    limits, suits = sweep.limits, sweep.definition.suits_arch
    found = [
        (template, variants)
        for template in sweep.space.templates
        if template.search and (variants := list(filter(suits, configurations_of(sweep.space, template))))
    ]
    if not found:
        _log.warning("--trials has no effect: no variant that runs on %s has a `search`.", sweep.run.arch)
        return
    end = time.monotonic() + _TIME_SHARE * (limits.deadline - time.monotonic())
    try:
        for index, (template, variants) in enumerate(found):
            share_s = (end - time.monotonic()) / (len(found) - index)
            _Trials(sweep, template, variants).run(count, share_s, guides, seed)
    finally:
        sweep.set_limits(limits)
        sweep.open_run()


class _Trials:
    def __init__(self, sweep: SweepState, template: Template, variants: list[VariantSpec]) -> None:
        self._sweep, self._template, self._key = sweep, template, template_key(template)
        declared = {each.name for each in sweep.declared}
        self._variants, self._starts = variants, [each for each in variants if each.name in declared]
        self._new = {each.name: each for each in variants if each.name not in declared}

    def run(self, count: int, share_s: float, guides: Sequence[Results], seed: int) -> None:
        sweep, start = self._sweep, time.monotonic()
        limits = replace(sweep.limits, fraction=math.inf, review=None)
        sweep.set_limits(replace(limits, deadline=start + (1 - _FINAL_SHARE) * share_s))
        sweep.open_run(list(self._new.values()), sweep.store.memos(sweep.run_id).get(_TRIED + self._key, ()))
        if not (probes := self._probes()):
            return
        try:
            if (left := min(count, len(self._new)) - len(self._tried())) > 0:
                if guides:
                    start_from(sweep, guides)
                search = ParameterSearch(sweep, self._variants, probes, trials=left, seed=seed)
                search.run(self._starts[:_MOST_FINALISTS])
        finally:
            sweep.store.remember(sweep.run_id, _TRIED + self._key, self._tried())
        sweep.set_limits(replace(limits, deadline=start + share_s))
        self._final(probes)
        self._summarise(len(probes))

    def _tried(self) -> list[str]:
        return sorted({cell.variant for cell in self._sweep.all_cells()} & self._new.keys())

    def _probes(self) -> list[Row]:
        """Return problems that are far apart, in the heaviest combination of categories.

        Each other combination may need a compilation of its own.
        """
        sweep, names = self._sweep, {each.name for each in self._variants}
        admits: dict[int, bool] = {}
        groups: dict[Row, dict[Row, float]] = {}
        for row, weight in sweep.workload.items():
            if id(admissible := sweep.admissible(row)) not in admits:
                admits[id(admissible)] = any(each.name in names for each in admissible)
            if admits[id(admissible)]:
                groups.setdefault(tuple(each for each in row if isinstance(each, str)), {})[row] = weight
        heaviest = max(groups.values(), key=lambda each: sum(each.values()), default=None)
        return sorted(itertools.islice(even_order(heaviest, ()), _PROBES), key=size_of) if heaviest else []

    def _final(self, probes: Sequence[Row]) -> None:
        """Time the best trials again beside the declared variants, as the least of noisy times is biased."""
        sweep, key = self._sweep, f"{WINNER}{self._key}"
        memos, tried = sweep.store.memos(sweep.run_id), self._tried()
        state = digest([probes, [(name, sweep.definition.source_hash(self._new[name])) for name in tried]])
        if memos.get(f"{key} 0", {}).get("finalists") == state:
            return
        finalists = self._finalists(probes)
        rivals = sweep.declared if len(sweep.declared) <= 4 * _MOST_FINALISTS else self._starts[:1]
        names = {*finalists, *(each.name for each in rivals)}
        visits = [(row, [each for each in sweep.admissible(row) if each.name in names]) for row in probes]
        if finalists:
            sweep.build(visits)
            sweep.measure(visits, afresh=True)
        winners = self._winners(probes, finalists)
        with sweep.store.transaction():
            # Earlier winners of this template give way, whichever release or workload found them.
            earlier = [e for e in memos if e.startswith(WINNER) and memos[e]["template"] == self._key]
            keys = [f"{key} {number}" for number in range(max(len(winners), 1))]
            for each, name in itertools.zip_longest(dict.fromkeys([*keys, *earlier]), winners):
                chosen = name and {e: self._new[name].params[e] for e in choices(self._template)}
                memo = {"template": self._key, "chosen": chosen, "finalists": None if sweep.late else state}
                sweep.store.remember(sweep.run_id, each, memo)

    def _finalists(self, probes: Sequence[Row]) -> list[str]:
        failed = {cell.variant for cell in self._sweep.all_cells() if cell.status != Status.OK}
        rankings = [
            sorted(
                (name for name in times if name in self._new and name not in failed), key=times.__getitem__
            )
            for times in (self._sweep.log_times.get(row, {}) for row in probes)
        ]
        places = itertools.islice(itertools.zip_longest(*rankings), _MOST_FINALISTS)
        best = dict.fromkeys(name for place in places for name in place if name)
        return list(best)[: min(_FINALISTS_A_PROBE * len(probes) + 1, _MOST_FINALISTS)]

    def _winners(self, probes: Sequence[Row], finalists: Sequence[str]) -> list[str]:
        """Take finalists one by one, each the one that gains most. A newcomer has a cost, so a tie loses."""
        sweep = self._sweep
        times: list[Mapping[str, float]] = [sweep.log_times.get(row, {}) for row in probes]
        failed = {cell.variant for cell in sweep.all_cells() if cell.status != Status.OK}
        fastest = np.array([min(each.values(), default=0) for each in times])

        def behind(name: str) -> Array:
            return np.minimum([each.get(name, math.inf) for each in times] - fastest, _FURTHEST_BEHIND)

        best = np.min([behind(""), *(behind(each.name) for each in self._starts)], axis=0)
        weight, winners = np.array([sweep.workload[row] for row in probes]), list[str]()
        while len(winners) < _MOST_WINNERS:
            gains = {name: np.maximum(best - behind(name), 0) for name in finalists if name not in failed}
            means = {
                name: np.average(e, weights=weight) for name, e in gains.items() if e.max() > _LEAST_GAIN
            }
            if max(means.values(), default=0) < _LEAST_MEAN_GAIN:
                break
            winners.append(name := max(means, key=means.__getitem__))
            _log.info(
                "%s joins the variants: it gains up to %.0f%%.", name, 100 * math.expm1(gains[name].max())
            )
            best = best - gains[name]
        return winners

    def _summarise(self, probes: int) -> None:
        cells = [cell for cell in self._sweep.all_cells() if cell.variant in self._new]
        failures = Counter({e.variant: e.status.value for e in cells if e.status != Status.OK}.values())
        _log.info(
            "%s: %d trials of %s configurations on %d problems%s.",
            *(self._template.name, len(self._tried()), f"{len(self._variants):,}", probes),
            "".join(f", {count} {status}" for status, count in sorted(failures.items())),
        )
