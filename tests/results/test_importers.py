import pandas as pd
import pytest

from autotune import AutotuneError, import_files, load_results
from autotune.results.importers import IMPORTERS, Importer
from tests.results.reports import COMPARISON, CONSOLE, MARKDOWN


def read_pairs(source):
    scale = float(source.options.get("scale", 1))
    rows = [line.split() for line in source.text.splitlines()[1:]]
    return pd.DataFrame([{"n": n, "variant": name, "time_us": float(time) * scale} for n, name, time in rows])


def pairs(name="pairs"):
    return Importer(name, "", lambda source: source.text.startswith("# pairs"), read_pairs, {"scale": ""})


@pytest.fixture
def load(tmp_path, monkeypatch):
    def run(text, *outside, **options):
        monkeypatch.setitem(vars(IMPORTERS), "_installed", {each.name: each for each in outside})
        (tmp_path / "in.txt").write_text(text, encoding="utf-8")
        import_files([tmp_path / "in.txt"], tmp_path / "r.sqlite", arch="gfx908", **options)
        return load_results(tmp_path / "r.sqlite")[0].samples[["n", "variant", "time"]].to_numpy().tolist()

    return run


def test_an_outside_importer_is_detected_and_given_its_options(load):
    assert load("# pairs\n1 a 2\n1 b 3\n", pairs(), options={"scale": "10"}) == [[1, "a", 20], [1, "b", 30]]
    with pytest.raises(AutotuneError, match="Did you mean 'scale'"):
        load("# pairs\n1 a 2\n", pairs(), options={"scales": "10"})


def test_a_tie_is_left_to_the_user(load):
    with pytest.raises(AutotuneError, match=r"may be pairs or twins. Say which with --format"):
        load("# pairs\n1 a 2\n", pairs(), pairs("twins"))
    assert load("# pairs\n1 a 2\n", pairs(), pairs("twins"), format="twins") == [[1, "a", 2]]


@pytest.mark.parametrize("text", [MARKDOWN, COMPARISON, CONSOLE + MARKDOWN, "n,variant,time_us\n1,a,2\n"])
def test_detection_does_not_depend_on_the_order_of_registration(load, monkeypatch, tmp_path, text):
    expected = load(text)
    (tmp_path / "r.sqlite").unlink()
    reverse = dict(reversed(IMPORTERS._built_in.items()))
    monkeypatch.setitem(vars(IMPORTERS), "_built_in", reverse)
    assert load(text) == expected
