import textwrap

import pytest

from autotune.runners.protocol import CellError
from autotune.runners.python.bench import PythonBench
from autotune.runners.python.options import Options
from autotune.space.model import Timing


@pytest.fixture
def verdict(tmp_path, monkeypatch):
    """Takes a module's variant through its checks and samples in this process, and gives its fault or ""."""
    monkeypatch.syspath_prepend(tmp_path)

    def run(source, variant, problem=None, **options):
        (tmp_path / "functions.py").write_text(textwrap.dedent(source))
        given = Options(module="functions.py", **options)
        bench = PythonBench(tmp_path / "space.toml", given, None, "cpu", Timing(weights="warm"))
        bench.load(problem or {"n": 40}, frozenset())
        try:
            bench.check(variant, {})
            bench.arm(2)
            assert bench.sample(variant).time > 0
            bench.recheck(variant)
        except CellError as error:
            # Whatever it damaged must not be held against the next variant.
            bench.check("reference", {})
            return f"{error.status.value}: {error.detail}"
        return ""

    return run
