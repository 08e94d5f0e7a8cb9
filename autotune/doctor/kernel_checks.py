"""Checking every variant of a space on one device, on shapes that fill no tile."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from autotune.doctor.findings import Checkup, checkup
from autotune.doctor.ragged import RaggedProblems
from autotune.doctor.sampled import SampledProblems
from autotune.errors import AutotuneError
from autotune.family import Problem
from autotune.results.model import Row, Status
from autotune.runners import open_runner
from autotune.runners.kernel.options import family_of
from autotune.runners.protocol import CellError, Runner
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space
from autotune.space.model import Space, VariantSpec
from autotune.space.toolchain import probe
from autotune.space.workload import declared_workload, value_of
from autotune.sweep.progress import ProgressBar
from autotune.table.values import problem_text

# Give up on a variant that has only ever crashed or hung: each try costs a restart or the time limit.
_MAX_CRASHES = 3
_DETAIL_LINES = 12


@dataclass
class Tally:
    """One variant's checks."""

    passed: int = 0
    # Those of the passed that ran stream-k's fix-up kernel.
    with_fix_up: int = 0
    failures: list[tuple[Problem, CellError]] = field(default_factory=list)
    given_up: bool = False


@dataclass(frozen=True)
class Selftest:
    machine: Checkup
    space: str
    device: str
    # The quant types, for `qmatmul`.
    types: tuple[str, ...]
    variants: dict[str, Tally]
    # Problems on which graphs could not be captured, so that a sweep would time plain launches.
    without_graphs: int
    unreached: list[str]

    @property
    def passed(self) -> bool:
        return all(tally.passed and not tally.failures for tally in self.variants.values())

    def __str__(self) -> str:
        of_types = f", types {' '.join(self.types)}" if self.types else ""
        lines = [str(self.machine), "", f"{self.space} on {self.device}{of_types}"]
        for name, tally in self.variants.items():
            verdict = "ok" if tally.passed and not tally.failures else "FAILED"
            notes = [f"{tally.passed} of {tally.passed + len(tally.failures)} right"]
            notes += [f"{tally.with_fix_up} with fix-up"] * bool(tally.with_fix_up)
            notes += ["then given up"] * tally.given_up
            lines.append(f"  {name:<22} {verdict:<7} {', '.join(notes)}")
        for name, tally in self.variants.items():
            if tally.failures:
                problem, error = tally.failures[0]
                types = dict.fromkeys(each["type"] for each, _ in tally.failures if self.types)
                summary = f"{name} fails for {' '.join(types)}" if types else f"{name} fails"
                lines += ["", f"{summary}. The first is {error.status.value} at {problem_text(problem)}:"]
                lines += [f"  {line}" for line in error.detail.splitlines()[:_DETAIL_LINES]]
        if self.unreached:
            lines += ["", f"No problem of the workload admits {', '.join(self.unreached)}."]
        if self.without_graphs:
            lines += [
                "",
                f"Graph capture failed on {self.without_graphs} problems. Plain launches were used.",
            ]
        checks = sum(tally.passed + len(tally.failures) for tally in self.variants.values())
        failed = sum(len(tally.failures) for tally in self.variants.values())
        verdict = f"PASSED: all {checks}" if self.passed else f"FAILED: {failed} of {checks}"
        return "\n".join([*lines, "", f"{verdict} checks of {len(self.variants)} variants."])


def selftest(
    device: str | None = None,
    *,
    space_name: str = "qmatmul",
    types: Sequence[str] = (),
    progress: bool = False,
) -> Selftest:
    """Compile and check each variant as a sweep does. By default on the first GPU, with every type."""
    space = load_space(space_name)
    family, names = family_of(space), _quant_types(space, space_name, types)
    machine = checkup(device)
    chosen = machine.chosen()
    assert chosen.info
    target = chosen.info.target
    conditions = Conditions(space, target.facts, probe(space, chosen.info.versions))
    suited = [each for each in space.variants if conditions.suits_arch(each)]
    if names:
        ragged = RaggedProblems(space, family, conditions, target.compute_units)
        rows = {each.name: [row for name in names for row in ragged.of(each, name)] for each in suited}
    else:
        sampled = SampledProblems(space, family, conditions, declared_workload(space, target.facts))
        rows = {each.name: sampled.of(each) for each in suited}
    tallies = {name: Tally() for name in rows if rows[name]}
    if not tallies:
        raise AutotuneError(f"{space.path}: no variant applies to any problem on {target.arch}.")
    cells: dict[Row, list[VariantSpec]] = defaultdict(list)
    for variant in suited:
        for row in rows[variant.name]:
            cells[row].append(variant)

    without_graphs = 0
    with closing(open_runner(space, chosen.name)) as runner, ProgressBar(shown=progress) as bar:
        pairs = [(row, variant) for row, variants in cells.items() for variant in variants]
        runner.build(pairs, math.inf, lambda done, total: bar.show("compiling", done, total))
        for done, (row, variants) in enumerate(cells.items(), 1):
            live = [each for each in variants if not tallies[each.name].given_up]
            failures, flags = _check(runner, row, live)
            without_graphs += "capture_failed" in flags
            for variant in live:
                problem, failure = space.problem(row), failures.get(variant.name)
                kernels = [] if failure else family.plan(problem, variant.params, target).kernels
                fix_up = any(kernel.entry == "fix_up" for kernel in kernels)
                _count(tallies[variant.name], problem, failure, fix_up)
            bar.show("checking", done, len(cells))
    unreached = [name for name in rows if name not in tallies]
    return Selftest(machine, space.name, chosen.name, names, tallies, without_graphs, unreached)


def _quant_types(space: Space, space_name: str, given: Sequence[str]) -> tuple[str, ...]:
    """Return the quant types to check. Only the built-in `qmatmul` has them."""
    if space_name != "qmatmul":
        if given:
            raise AutotuneError(f"--types chooses among qmatmul's quant types. Drop it for {space_name}.")
        return ()
    axis = space.axes[space.axis_names.index("type")]
    return tuple(dict.fromkeys(str(value_of(axis, each, "--types")) for each in given or axis.values))


def _check(runner: Runner, row: Row, variants: list[VariantSpec]) -> tuple[dict[str, CellError], set[str]]:
    """Return the failures and the samples' flags. One sample a variant exercises the graphs and events."""
    failures, flags = runner.prepare(row, variants, math.inf), set[str]()
    for variant in variants:
        if variant.name not in failures:
            try:
                flags.update(runner.sample(variant, math.inf).flags)
            except CellError as error:
                failures[variant.name] = error
    return failures, flags


def _count(tally: Tally, problem: Problem, failure: CellError | None, fix_up: bool) -> None:
    if failure is None:
        tally.passed += 1
        tally.with_fix_up += fix_up
        return
    tally.failures.append((problem, failure))
    crashes = sum(error.status in (Status.CRASHED, Status.TIMEOUT) for _, error in tally.failures)
    tally.given_up = not tally.passed and crashes >= _MAX_CRASHES
