import random

from autotune.measure.stopping import MAX_SAMPLES, MIN_SAMPLES, undecided


def test_a_variant_without_a_sample_comes_first():
    assert undecided({"a": [1.0], "b": []}) == {"b"}
    assert undecided({}) == set()


def test_a_variant_far_behind_gets_one_sample():
    assert undecided({"a": [100.0], "b": [110.0], "c": [200.0]}) == {"a", "b"}
    assert undecided({"a": [100.0] * MIN_SAMPLES, "c": [200.0]}) == set()


def test_a_very_short_kernel_is_dropped_only_on_two_slow_samples():
    leader = {"a": [4.0] * MIN_SAMPLES}
    assert undecided(leader | {"c": [90.0]}) == {"c"}
    assert undecided(leader | {"c": [90.0, 3.0]}) == {"c"}
    assert undecided(leader | {"c": [90.0, 7.0]}) == set()


def test_a_clear_winner_ends_the_sampling():
    assert undecided({"a": [10.0, 10.1, 9.9], "b": [12.0, 12.1, 11.9]}) == set()


def test_only_rivals_within_noise_of_the_leader_go_on():
    times = {"a": [10.0, 10.4, 9.6], "b": [10.1, 10.5, 9.7], "c": [14.0, 14.1, 13.9]}
    assert undecided(times) == {"a", "b"}


def test_a_tie_that_is_known_precisely_is_left_alone():
    assert undecided({"a": [10.0, 10.001, 9.999], "b": [10.0, 10.002, 9.998]}) == set()


def test_a_noisy_tie_stops_at_the_limit():
    noisy = [8.0, 12.0] * MAX_SAMPLES
    assert undecided({"a": noisy[: MAX_SAMPLES - 1], "b": noisy[:MAX_SAMPLES]}) == {"a"}


def test_a_lead_of_twice_the_noise_is_nearly_always_found():
    rng, right = random.Random(0), 0
    for _ in range(200):
        times = {"fast": [], "slow": []}
        while wanted := undecided(times):
            for name in sorted(wanted):
                times[name].append(rng.gauss(100 if name == "fast" else 106, 3))
        right += sum(times["fast"]) / len(times["fast"]) < sum(times["slow"]) / len(times["slow"])
    assert right >= 196
