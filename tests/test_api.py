import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import autotune
import autotune.contribution
import autotune.family
import autotune.report
import autotune.runtime

TIMINGS = Path(__file__).parents[1] / "results" / "amd-reports" / "gfx908-mfma.csv"
MANUAL = (Path(__file__).parents[1] / "docs" / "api.md").read_text()


@pytest.mark.parametrize(
    "module", [autotune, autotune.contribution, autotune.family, autotune.report, autotune.runtime]
)
def test_every_public_name_exists_and_is_in_the_manual(module):
    for name in module.__all__:
        assert getattr(module, name) is not None
        assert f"`{name}" in MANUAL, name


def test_looking_up_needs_no_third_party_package():
    root = Path(autotune.__file__).parents[1]
    script = f"import sys; sys.path.insert(0, {str(root)!r}); from autotune import Lookup, load_table"
    subprocess.run([sys.executable, "-I", "-S", "-c", script], check=True)


WRONG = [object(), 3.5, {"a": object()}, [object(), object()]]
CALLS = [name for name in autotune.__all__ if inspect.isfunction(getattr(autotune, name))]


@pytest.fixture(scope="module")
def fitted():
    return autotune.fit(autotune.load_results(TIMINGS), autotune.FitOptions(max_leaves=2, effort=0.05))


@pytest.mark.parametrize("name", [*CALLS, "Lookup", "FitOptions", "SweepOptions"])
def test_an_argument_of_the_wrong_kind_raises_the_packages_own_error(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function = getattr(autotune, name)
    parameters = inspect.signature(function).parameters
    required = [key for key, e in parameters.items() if e.default is e.empty and e.kind != e.VAR_KEYWORD]
    for value in WRONG[:: 1 if required else 4]:
        with pytest.raises(autotune.AutotuneError):
            function(**dict.fromkeys(required or list(parameters)[:1], value))
    assert not list(tmp_path.iterdir())


def test_a_fit_stands_for_its_table_and_a_list_of_one_for_its_results(fitted, tmp_path):
    found = autotune.load_results(TIMINGS)
    assert autotune.evaluate(fitted, found) == autotune.evaluate(fitted.table, found[0])
    assert not autotune.diff_tables(fitted, fitted.table, found).disagreements
    assert autotune.export_tables(fitted, "python") == autotune.export_tables(fitted.table, "python")
    with pytest.raises(autotune.AutotuneError, match=r"must be a Table.*load_table"):
        autotune.evaluate(str(tmp_path / "t.json"), found)
    with pytest.raises(autotune.AutotuneError, match="max_leaves"):
        autotune.FitOptions(maxleaves=2)


@pytest.mark.parametrize("narrowed", [False, True])
def test_a_lookup_can_be_pickled_with_its_available_variants(fitted, narrowed):
    lookup = autotune.Lookup(fitted.table, available=fitted.table.overall[1:] if narrowed else None)
    problems = autotune.load_results(TIMINGS)[0].samples[[axis.name for axis in fitted.table.axes]]
    rows = list(problems.itertuples(index=False))
    copy = pickle.loads(pickle.dumps(lookup))
    assert [copy(*row) for row in rows] == [lookup(*row) for row in rows]
    assert len({copy(*row) for row in rows}) == 2 - narrowed
