import pytest

from autotune.results.model import Status

GRID = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]


def space(axis=f'kind = "int", between = true, values = {GRID}', requires="True", more=""):
    return f"""
    axes.n = {{ {axis} }}
    variants = [{{ name = "low", requires = "{requires}" }}, {{ name = "high" }}, {{ name = "slow" }}]
    {more}
    """


def stepping(last):
    """`low` wins up to `last`."""
    return lambda name, n, **_: {"low": 10 if n <= last else 14, "high": 12, "slow": 50}[name]


def threshold(times):
    """The last problem that `low` wins, and the next one measured."""
    wins = times.idxmin(axis=1) == "low"
    return wins[wins].index.max(), wins[~wins].index.min()


@pytest.mark.parametrize("last", [2, 5, 37, 64, 255, 300])
def test_a_crossover_is_found_exactly_in_a_few_steps(run, medians, last):
    times = medians(run(space(), stepping(last), budget="1h"))
    assert threshold(times) == (last, last + 1)
    assert times.loc[GRID].notna().all(axis=None)
    assert len(times) <= len(GRID) + 10


def test_added_problems_keep_to_the_step_and_leave_out_hopeless_variants(run, medians):
    axis = 'kind = "int", between = true, step = 32, values = [32, 256, 4096]'
    times = medians(run(space(axis), stepping(1000), budget="1h"))
    assert threshold(times) == (992, 1024)
    assert all(n % 32 == 0 for n in times.index)
    assert times["slow"].dropna().index.tolist() == [32, 256, 4096]


def test_a_gradual_crossover_is_narrowed_until_it_is_a_tie(run, medians):
    results = run(space(), lambda name, n: {"low": n, "high": 300.5, "slow": 9000}[name], budget="1h")
    low, high = threshold(medians(results))
    assert 297 <= low < 300.5 < high <= 304


def test_a_float_axis_is_bisected(run, medians):
    axis = 'kind = "float", between = true, values = [-1.0, 1.0, 2.0]'
    low, high = threshold(medians(run(space(axis), stepping(0.3), budget="1h")))
    assert low <= 0.3 < high <= low + 2 / 64


def test_negative_values_and_zero_are_bisected(run, medians):
    axis = 'kind = "int", between = true, values = [-8, 8]'
    assert threshold(medians(run(space(axis), stepping(-1), budget="1h"))) == (-1, 0)


def test_a_winner_that_appears_only_between_grid_points_is_followed(run, medians):
    def script(name, n):
        return {"low": 10 if n <= 40 else 14, "high": 12 if n <= 55 else 9, "slow": 10.5}[name]

    winners = medians(run(space(), script, budget="1h")).idxmin(axis=1)
    assert winners.loc[[40, 41, 55, 56]].tolist() == ["low", "slow", "slow", "high"]


def test_an_axis_that_is_not_between_keeps_to_its_values(run, medians):
    assert (
        list(medians(run(space(f'kind = "int", values = {GRID}'), stepping(37), budget="1h")).index) == GRID
    )


def test_without_a_budget_only_the_grid_is_measured(run, medians):
    assert list(medians(run(space(), stepping(37))).index) == GRID


def test_no_variant_is_run_outside_its_requires(run, medians):
    times = medians(run(space(requires="n <= 20"), stepping(18), budget="1h"))
    assert threshold(times) == (18, 19)
    assert times["low"].dropna().index.max() <= 20


def test_nothing_is_added_where_requires_itself_is_the_threshold(run, medians):
    assert list(medians(run(space(requires="n <= 16"), stepping(99), budget="1h")).index) == GRID


def test_problems_that_the_family_refuses_are_passed_over(run, runner, medians):
    runner.refuses = lambda problem: problem[0] > 32 and problem[0] % 8
    times = medians(run(space(), stepping(50), budget="1h"))
    assert threshold(times) == (48, 56)


def test_the_edge_of_a_failure_is_found(run, medians):
    def script(name, n):
        return Status.WRONG if name == "low" and n > 45 else stepping(999)(name, n)

    assert threshold(medians(run(space(), script, budget="1h"))) == (45, 46)


def test_added_problems_weigh_about_as_much_in_all_as_one_of_their_neighbours(run):
    results = run(space(more='workload = [{ weight = "8" }]'), stepping(300), budget="1h")
    weights = results.samples.groupby("n")["weight"].max()
    assert set(weights[GRID]) == {8}
    assert weights.drop(GRID).min() > 0
    assert 4 <= weights.drop(GRID).sum() <= 12


def test_both_sides_are_timed_twice_and_not_again_on_resuming(run, runner):
    first = run(space(), stepping(37), budget="1h")
    for n in (37, 38):
        assert [{"low", "high"} <= set(names) for problem, names in runner.visits if problem == (n,)] == [
            1,
            1,
        ]
    runner.forget()
    assert run(space(), stepping(37), budget="1h").samples.equals(first.samples)
    assert not runner.visits


def test_confirmation_corrects_a_disturbed_measurement(run, runner, medians):
    def script(name, n):
        disturbed = (name, n) == ("low", 37) and [each for each, _ in runner.visits].count((37,)) == 1
        return 30 if disturbed else stepping(37)(name, n)

    assert threshold(medians(run(space(), script, budget="1h"))) == (37, 38)


def test_a_bisection_resumes_where_its_budget_ended(run, runner, medians):
    run(space(), stepping(300))
    runner.sample_s = 0.1
    before = medians(run(space(), stepping(300), budget="3s"))
    assert len(before) > len(GRID)
    assert threshold(before) != (300, 301)
    after = medians(run(space(), stepping(300), budget="1h"))
    assert threshold(after) == (300, 301)
    assert len(after) <= len(GRID) + 10
