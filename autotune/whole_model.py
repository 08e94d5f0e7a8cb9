"""What a change of kernels does to a whole model: its layers' time a token, and estimated tokens/s."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.files import read_text
from autotune.markdown import escaped, markdown_table
from autotune.results.importers.llama_bench import BenchRow, parse
from autotune.results.model import Results, Row, Status
from autotune.space.layers import layers_for
from autotune.space.model import Space
from autotune.table import INCUMBENT, Leaf, Lookup, Table
from autotune.table.values import problem_text

# A problem's time in microseconds before a change and after it.
BeforeAndAfter = Mapping[Row, tuple[float, float]]


@dataclass(frozen=True)
class TokenTime:
    """The milliseconds a token of the layers that a space times, at one batch size."""

    # The batch size `n`, and any other axis that the model does not set.
    case: Mapping[str, object]
    before_ms: float
    after_ms: float


@dataclass(frozen=True)
class Estimate:
    """A rate that llama-bench measured, and what it would be if only the timed layers changed."""

    test: str
    n: int
    measured_per_s: float
    estimated_per_s: float
    # The layers' share of a token's measured time. A share over 1 is taken as 1.
    share: float


@dataclass(frozen=True)
class ModelTimes:
    model: str
    times: tuple[TokenTime, ...]
    estimates: tuple[Estimate, ...]
    notes: tuple[str, ...]

    def paragraphs(self) -> list[str]:
        """Return the times, the estimates and the notes as Markdown."""
        parts = []
        if self.times:
            titles = [*self.times[0].case, "Before (ms)", "After (ms)", "Speed-up"]
            rows = (
                [
                    *e.case.values(),
                    f"{e.before_ms:.4g}",
                    f"{e.after_ms:.4g}",
                    f"{e.before_ms / e.after_ms:.3f}",
                ]
                for e in self.times
            )
            caption = f"The timed layers of {escaped(self.model)}, in milliseconds a token:"
            parts += [caption, markdown_table(titles, rows)]
        if self.estimates:
            titles = ["Test", "n", "Measured before", "Estimated after", "Share of the timed layers"]
            rows = (
                [e.test, e.n, f"{e.measured_per_s:.1f}", f"{e.estimated_per_s:.1f}", f"{e.share:.0%}"]
                for e in self.estimates
            )
            caption = (
                "Tokens/s. This is an estimate from the baseline and the times above, not a measurement:"
            )
            parts += [caption, markdown_table(titles, rows)]
        return [*parts, *map(escaped, self.notes)]


class WholeModel:
    """A model's layers in a space. `replaced` are the axes whose values `--set` gave."""

    def __init__(self, space: Space, model: Path, replaced: Collection[str], baseline: Path | None) -> None:
        self.path, self._axes = model, space.axis_names
        layers = layers_for(self._axes, space.name, model)
        self._keys = [name for name in layers[0].values if name not in replaced]
        self._layers = [each for each in layers if not each.is_expert]
        self._notes = ["The experts are left out, as this space does not time them."] * (
            self._layers != layers
        )
        self._baseline = [] if baseline is None else _read_baseline(baseline)
        if baseline is not None and {*self._axes} != {*self._keys, "n"}:
            raise AutotuneError(
                f"--baseline needs one time for each batch size n, and here the time also depends on "
                f"{', '.join(each for each in self._axes if each not in (*self._keys, 'n')) or 'no n'}."
            )

    def times(self, pairs: BeforeAndAfter) -> ModelTimes:
        """Add up the layers' times, for each batch size at which all of them were timed."""
        cases: dict[Row, dict[Row, tuple[float, float]]] = defaultdict(dict)
        others = [name for name in self._axes if name not in self._keys]
        for problem, pair in pairs.items():
            values = dict(zip(self._axes, problem, strict=True))
            cases[tuple(values[name] for name in others)][self._key(values)] = pair
        timed = [each for each in self._layers if any(self._key(each.values) in e for e in cases.values())]
        notes, times = list(self._notes), []
        if lacking := [each for each in self._layers if each not in timed]:
            example = problem_text(lacking[0].values)
            notes.append(f"{len(lacking)} layers have no time and are left out, such as {example}.")
        for case in sorted(cases) if timed else ():
            values = dict(zip(others, case, strict=True))
            # A prompt's batch sends only its last token through the output matrix.
            single = cases.get(tuple(1 if name == "n" else each for name, each in values.items()), {})
            sources = [single if each.is_output else cases[case] for each in timed]
            found = [(e, at.get(self._key(e.values))) for e, at in zip(timed, sources, strict=True)]
            if all(pair or (layer.is_output and not single) for layer, pair in found):
                tokens = float(values.get("n", 1))
                before, after = (sum(e.count * p[side] for e, p in found if p) for side in (0, 1))
                times += [TokenTime(values, before / tokens / 1000, after / tokens / 1000)] * (after > 0)
        by_n = {each.case.get("n"): each for each in times}
        estimates = [_estimate(row, by_n[row.n], self._baseline) for row in self._baseline if row.n in by_n]
        notes += [f"The baseline is llama-bench's run of {each.model}." for each in self._baseline[:1]]
        if any(each.share > 1 for each in estimates):
            notes.append(
                "Where the share is over 100%, the layers took longer apart than a whole token did, and the "
                "estimate takes them for the whole. Check that the baseline is of this model and card."
            )
        if missing := sorted({row.n or 0 for row in self._baseline if row.n not in by_n}):
            notes.append(f"The baseline's batches of {', '.join(map(str, missing))} were not timed in full.")
        return ModelTimes(self.path.name, tuple(times), tuple(estimates), tuple(notes))

    def _key(self, values: Mapping[str, object]) -> Row:
        return tuple(str(values[name]).lower() for name in self._keys)


def chosen_times(results: Results, table: Table) -> BeforeAndAfter:
    """Return the times of the incumbent's choices, or else the best variant's, and of the table's."""
    axes, samples = list(results.run.axes), results.samples
    medians = samples[samples["status"] == Status.OK.value].groupby([*axes, "variant"])["time"].median()
    times = medians.to_dict()
    before, after = Lookup(replace(table, root=Leaf((INCUMBENT, *table.overall)))), Lookup(table)
    cells = {key[:-1]: [(*key[:-1], each(*key[:-1])) for each in (before, after)] for key in times}
    return {
        row: (times[old], times[new]) for row, (old, new) in cells.items() if old in times and new in times
    }


def _read_baseline(path: Path) -> Sequence[BenchRow]:
    rows = [row for row in parse(read_text(path), str(path)) if row.n is not None and row.times_us]
    for what, names in (("models", {e.model for e in rows}), ("builds", {e.build for e in rows})):
        if len(names) > 1:
            raise AutotuneError(
                f"{path}: it has several {what} ({', '.join(sorted(names))}). Give the run of the unchanged "
                "build on the one model."
            )
    if not rows:
        raise AutotuneError(f"{path}: it has no test of a prompt alone or of generation alone.")
    # Runs of one test with the same settings are repeats.
    tests: dict[object, BenchRow] = {}
    for row in rows:
        key = (row.test, row.n, row.depth, *sorted(row.settings.items()))
        earlier = tests[key].tokens_per_s if key in tests else ()
        tests[key] = replace(row, tokens_per_s=(*earlier, *row.tokens_per_s))
    return list(tests.values())


def _estimate(row: BenchRow, layers: TokenTime, baseline: Sequence[BenchRow]) -> Estimate:
    rate = 1e6 / statistics.median(row.times_us)
    share = layers.before_ms * rate / 1000
    # The layers were timed apart and with cold weights, so together they can exceed a token's real time.
    saved = min(share, 1) * (1 - layers.after_ms / layers.before_ms)
    test = f"{row.test} @ d{row.depth}" if row.depth else row.test
    for name, value in row.settings.items():
        test += f" {name}={value}" * any(each.settings.get(name) != value for each in baseline)
    return Estimate(test, row.n or 0, rate, rate / (1 - saved), share)
