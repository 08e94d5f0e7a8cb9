"""Kill a sweep with SIGKILL at random moments, and check its store after each: python benchmarks/kills.py

The sweep is `autotune sweep` of the transpose example on the CPU. The example's family is made to log each
problem that it begins, so what had finished is known without asking the store: every problem before the last.
Every other kill is held until the next write to the store, which a moment alone would seldom hit.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import autotune.results.frames
import autotune.sweep.sweeping  # noqa: F401 (imported before the forks, which then start at once)
from autotune.cli.app import main as autotune_main
from autotune.errors import AutotuneError
from autotune.results.model import Row
from autotune.results.store import Store

EXAMPLE = Path(__file__).parents[1] / "examples" / "transpose"
LOGGING = """
_inputs = inputs

def inputs(problem):
    with open(HERE / "begun.log", "a") as log:
        log.write(f"{problem['rows']} {problem['columns']}\\n")
    return _inputs(problem)
"""
VARIANTS = ("direct", "tile16", "tile32")
SIDES = range(32, 40)
KILLS_OF_ONE_STORE = 10
LONGEST_WAIT_S = 0.25

Cells = dict[tuple[Row, str], tuple[float, ...]]


def sweep(folder: Path) -> None:
    with (folder / "output.log").open("w") as output:
        os.dup2(output.fileno(), 1), os.dup2(output.fileno(), 2)
    sides = ",".join(map(str, SIDES))
    values = ["--set", f"rows={sides}", "--set", f"columns={sides}"]
    space, store = str(folder / "transpose.toml"), str(folder / "r.sqlite")
    autotune_main(["sweep", space, "--device", "cpu", "--out", store, *values])


def stored(folder: Path) -> Cells:
    """The cells of a copy, so that it is the next sweep that meets what the kill left."""
    with tempfile.TemporaryDirectory() as scratch:
        for each in folder.glob("r.sqlite*"):
            shutil.copy(each, scratch)
        if not (copy := Path(scratch, "r.sqlite")).exists():
            return {}
        try:
            with Store(copy) as store:
                cells = [cell for run_id in store.runs() for cell in store.cells(run_id)]
        except AutotuneError as error:
            require("holds no timings yet" in str(error), str(error))
            return {}
        with closing(sqlite3.connect(copy)) as db:
            require(db.execute("PRAGMA integrity_check").fetchall() == [("ok",)], "the store is damaged")
    require(all(cell.times for cell in cells), "a cell is recorded as failed")
    return {(cell.problem, cell.variant): cell.times for cell in cells}


def begun(folder: Path) -> list[Row]:
    lines = (folder / "begun.log").read_text().split("\n")[:-1]
    return list(dict.fromkeys(tuple(map(int, each.split())) for each in lines))


def require(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {complaint}")


def run_once(folder: Path, wait_s: float | None, *, in_a_write: bool = False) -> tuple[bool, bool]:
    """Whether the sweep was killed, and whether inside a write. It is left to end if `wait_s` is None."""
    before, journal = stored(folder), folder / "r.sqlite-journal"
    (folder / "begun.log").write_text("")
    process = multiprocessing.get_context("fork").Process(target=sweep, args=[folder])
    process.start()
    if wait_s is not None:
        while wait_s and not begun(folder) and process.is_alive():
            time.sleep(0.005)
        process.join(wait_s)
        while in_a_write and not journal.exists() and process.is_alive():
            time.sleep(1e-5)
        process.kill()
    process.join()
    require(process.exitcode in (0, -9), (folder / "output.log").read_text())

    after, problems = stored(folder), begun(folder)
    require(all(after.get(cell) == times for cell, times in before.items()), "a cell was lost or changed")
    require(not {problem for problem, _ in before} & set(problems), "a finished problem was timed again")
    finished = problems[:-1] if process.exitcode else itertools.product(SIDES, SIDES)
    require(set(itertools.product(finished, VARIANTS)) <= after.keys(), "a finished cell was not stored")
    return process.exitcode == -9, journal.exists()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, kills, in_writes, stores = random.Random(arguments.seed), 0, 0, 0
    while kills < arguments.kills:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(shutil.copytree(EXAMPLE, Path(scratch, "space")))
            with (folder / "family.py").open("a") as family:
                family.write(LOGGING)
            for turn in range(min(KILLS_OF_ONE_STORE, arguments.kills - kills)):
                # The first kill is aimed at the write that creates the store.
                wait_s = rng.uniform(0, LONGEST_WAIT_S) if turn else 0
                killed, in_a_write = run_once(folder, wait_s, in_a_write=turn % 2 == 0)
                kills, in_writes = kills + killed, in_writes + in_a_write
                if not killed:
                    break
            run_once(folder, None)
            stores += 1
    print(
        f"{kills} kills of {stores} sweeps, {in_writes} of them inside a write: no finished cell was lost or "
        "timed again, no store was damaged, and every sweep then ran to its end."
    )


if __name__ == "__main__":
    main()
