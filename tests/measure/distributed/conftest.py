import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

import pytest

SPACE = """
variants = [{ name = "a", params = { us = 10 } }, { name = "b", params = { us = 20 } }]
axes.n = { kind = "int", values = %s }
[runner]
kind = "command"
arch = "sm_90"
command = ["sh", "bench.sh", "{n}", "{us}", "{device}"]
time = { pattern = 'took (\\S+) us', unit = "us" }
"""


class Bench:
    """A space whose command notes who ran it. `a` takes 10 us and `b` 20 us, so they get 3 samples and 2."""

    def __init__(self, folder):
        self.folder, self.space, self.store = folder, folder / "s.toml", folder / "r.sqlite"

    def write(self, problems, script=""):
        self.space.write_text(SPACE % list(range(1, problems + 1)))
        (self.folder / "bench.sh").write_text(f'{script}\necho "$1 $WORKER$3" >> runs\necho "took $2 us"\n')
        return self.space

    def runs(self):
        """Who ran each problem, in order."""
        found, log = defaultdict(list), self.folder / "runs"
        for line in log.read_text().splitlines() if log.exists() else ():
            problem, _, who = line.partition(" ")
            found[int(problem)].append(who)
        return found

    def cells(self):
        """The rows of the file itself, counted."""
        query = (
            "SELECT axis_values, name, status, times FROM cells JOIN problems ON problems.id = problem "
            "JOIN variants ON variants.id = variant"
        )
        with closing(sqlite3.connect(self.store)) as db:
            return Counter((int(row[0][1:-1]), *row[1:]) for row in db.execute(query))

    @staticmethod
    def once(problems):
        cells = (("a", "ok", "[10.0, 10.0, 10.0]"), ("b", "ok", "[20.0, 20.0]"))
        return Counter((n, *cell) for n in problems for cell in cells)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_LOCKS", str(tmp_path / "locks"))
