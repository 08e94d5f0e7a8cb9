"""Fits with more variants than the tree's search takes."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from autotune.cli.fit_summary import print_fit
from autotune.learn import FitOptions, evaluate, fit
from autotune.report import plot_winners
from autotune.results.model import Status
from autotune.table import Lookup, load_table, save_table

GRID = {"m": [256, 512, 1024, 2048], "n": [1, 4, 16, 64]}


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setattr("autotune.learn.shortlist._MOST_VARIANTS", 20)
    monkeypatch.setattr("autotune.learn.shortlist._LENGTH", 6)


@pytest.fixture(scope="module")
def results(sweep):
    """Each batch size has a specialist, and `even` is the best compromise but the fastest nowhere."""
    variants = {f"poor{each}": lambda m, n, each=each: 3 + each / 100 for each in range(100)}
    variants |= {f"for{size}": lambda m, n, size=size: 1.0 if n == size else 4.0 for size in GRID["n"]}
    variants |= {"even": lambda m, n: 1.5, "broken": lambda m, n: Status.WRONG if m > 256 else 9.0}
    return sweep(GRID, variants, repeats=3, noise=0.002)


def test_the_shortlist_holds_both_the_specialists_and_the_compromise(results, tmp_path, capsys):
    outcome = fit(results, FitOptions(incumbent="poor50", guard=0.05))
    save_table(outcome.table, tmp_path / "t.json")
    lookup = Lookup(load_table(tmp_path / "t.json"))
    assert [lookup(512, n) for n in GRID["n"]] == ["for1", "for4", "for16", "for64"]
    assert outcome.evaluation.gain_over_incumbent == pytest.approx(3.5, rel=0.01)
    assert len(outcome.table.variants) == 106
    assert max(len(leaf.ranking) for leaf in outcome.table.leaves()) < 12
    print_fit(outcome)
    assert len(capsys.readouterr().out) < 2500

    single = fit(results, FitOptions(max_leaves=1))
    assert Lookup(single.table)(512, 4) == "even"
    regrets = single.size_curve[1], single.evaluation.regret.geomean, evaluate(single, results).regret.geomean
    assert regrets == pytest.approx([1.5] * 3, rel=0.01)


def test_max_variants_picks_the_few_to_ship(results):
    outcome = fit(results, FitOptions(max_variants=4, effort=0.2))
    assert {each.name for each in outcome.table.variants} == {"for1", "for4", "for16", "for64"}
    assert outcome.in_sample.regret.worst == 1


def test_the_luckiest_of_many_equal_variants_invent_no_gain(sweep):
    variants = {f"v{each}": lambda **_: 1.0 for each in range(300)}
    options = FitOptions(incumbent="v0", effort=0.05)
    fits = [fit(sweep(GRID, variants, noise=0.03, seed=seed), options) for seed in range(3)]
    assert np.array([each.evaluation.gain_over_incumbent for each in fits]) == pytest.approx(1)


def test_a_maps_legend_names_only_the_commonest_winners(sweep):
    variants = {f"v{each}": lambda m, n, each=each: 1 + (8 * m + n != each) for each in range(48)}
    ax = Figure().add_subplot()
    plot_winners(ax, sweep({"m": list(range(6)), "n": list(range(8))}, variants))
    texts = [each.get_text() for each in ax.get_legend().get_texts()]
    assert texts[20:] == ["and 28 rarer variants"]
