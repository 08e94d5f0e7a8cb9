import math

import numpy as np
import pandas as pd
import pytest

from autotune.learn import fit
from autotune.results.loading import load_results
from autotune.sweep.replaying import replay
from autotune.table import Lookup

KEYS = ["m", "n", "variant"]


@pytest.fixture
def recording():
    """`vector` exists only up to n = 8, and would be predicted to win well beyond."""
    rows = [
        ("sm_90", m, n, name, round(m * time * (1 + repeat / 1000), 3))
        for m in (256, 512, 1024, 2048, 4096, 8192)
        for n in range(1, 65)
        for name, time in {"vector": 1 + n / 100, "tiled": math.sqrt(n) + 1, "blas": 7.1}.items()
        if name != "vector" or n <= 8
        for repeat in range(2)
    ]
    return pd.DataFrame(rows, columns=["arch", *KEYS, "time_us"])


@pytest.fixture
def replayed(tmp_path):
    def run(frame, budget, out="r.sqlite"):
        frame.to_csv(tmp_path / "timings.csv", index=False)
        return replay(tmp_path / "timings.csv", tmp_path / out, budget=budget)

    return run


def cells(frame):
    return set(map(tuple, frame[KEYS].to_numpy().tolist()))


@pytest.mark.parametrize("percent", [1, 10, 37, 100])
def test_a_replay_keeps_to_its_share_and_to_the_recorded_samples(recording, replayed, percent):
    samples = replayed(recording, f"{percent}%").samples
    allowed = len(cells(recording)) * percent // 100
    assert allowed - 2 <= len(cells(samples)) <= allowed
    assert not samples.duplicated([*KEYS, "time"]).any()
    assert len(samples.merge(recording.rename(columns={"time_us": "time"}))) == len(samples)


def test_times_that_were_not_asked_for_change_nothing(recording, replayed):
    first = replayed(recording, "15%").samples
    asked = recording[KEYS].apply(tuple, axis=1).isin(cells(first))
    noise = np.random.default_rng(0).lognormal(0, 3, len(recording))
    scrambled = recording.assign(time_us=recording["time_us"].where(asked, noise))
    assert replayed(scrambled, "15%", "second.sqlite").samples.equals(first)
    # The times that it did ask for do steer it.
    assert cells(replayed(recording.assign(time_us=noise), "15%", "third.sqlite").samples) != cells(first)


def test_the_order_of_the_rows_changes_no_choice(recording, replayed):
    shuffled = recording.sample(frac=1, random_state=0)
    assert cells(replayed(shuffled, "10%", "a.sqlite").samples) == cells(replayed(recording, "10%").samples)


def test_a_replay_resumes_without_repeating_samples(recording, replayed):
    first, second = replayed(recording, "5%").samples, replayed(recording, "12%").samples
    assert cells(first) < cells(second)
    assert len(cells(second)) <= 0.12 * len(cells(recording))
    assert not second.duplicated([*KEYS, "time"]).any()


def test_the_table_keeps_a_variant_to_where_it_exists_and_says_it_is_a_replay(recording, replayed, tmp_path):
    replayed(recording, "20%")
    [stored] = load_results(tmp_path / "r.sqlite")
    table = fit(stored).table
    chosen = [Lookup(table)(1024, n) for n in (1, 8, 9, 32, 43, 64)]
    assert chosen == ["vector", "vector", "tiled", "tiled", "blas", "blas"]
    assert any("A replay" in note for note in table.provenance["notes"])


def test_failures_zero_times_and_weights_come_through(recording, replayed):
    frame = recording.assign(status="ok", weight=recording["n"] - 1)
    frame.loc[(frame["variant"] == "blas") & (frame["n"] < 30), ["status", "time_us"]] = ["crashed", None]
    frame.loc[(frame["variant"] == "tiled") & (frame["n"] % 2 == 0), "time_us"] = 0
    samples = replayed(frame, "30%").samples
    crashed = samples.query("status == 'crashed'")
    assert set(crashed["variant"]) == {"blas"} and crashed["n"].max() < 30
    assert np.allclose(samples["weight"], samples["n"] - 1)


def test_the_command_replays_a_file_with_columns_to_ignore(recording, tmp_path, cli):
    recording.assign(host="a").drop(columns="arch").to_csv(tmp_path / "t.csv.gz", index=False)
    done = cli(
        *("sweep", "--replay", tmp_path / "t.csv.gz", "--out", tmp_path / "r.sqlite"),
        *("--ignore", "host", "--arch", "gfx942"),
    )
    assert done.status == 0
    assert "816 cells of imported on gfx942" in done.out
    assert list(load_results(tmp_path / "r.sqlite")[0].run.axes) == ["m", "n"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--replay t.csv --budget 60s", "give a share such as 10%"),
        ("--replay t.csv --budget 0.1%", "too few for one problem"),
        ("--replay t.csv qmatmul --trials 5", "leave out a SPACE, --trials"),
        ("--replay two.csv", "Choose one with --arch"),
        ("--replay absent.csv", "absent.csv"),
        ("qmatmul --arch sm_90", "go with --replay"),
        ("", "Name a SPACE"),
    ],
)
def test_a_mistake_gets_one_message_and_no_store(recording, tmp_path, monkeypatch, cli, arguments, message):
    monkeypatch.chdir(tmp_path)
    recording.to_csv("t.csv", index=False)
    pd.concat([recording, recording.assign(arch="gfx942")]).to_csv("two.csv", index=False)
    done = cli("sweep", *arguments.split(), "--out", "r.sqlite")
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert not (tmp_path / "r.sqlite").exists()
