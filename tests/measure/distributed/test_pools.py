"""How a fleet shares its work, with scripted cards whose services run in this process."""

import json
import logging
import pickle
import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from dataclasses import dataclass, field

import pytest

import autotune
from autotune import AutotuneError, Lookup, SweepOptions, load_table
from autotune.measure.distributed import cluster, coordinator, pool, service
from autotune.measure.distributed.cluster import LocalCluster
from autotune.measure.monitor import Contention
from autotune.runners.protocol import OutOfTimeError, Runner, Sample, Setup
from autotune.space.loading import built_in_spaces, load_space

SPACE = """
axes.n = { kind = "int", values = %s, between = true }
variants = [{ name = "small" }, { name = "large" }, %s]
runner.family = "none"
"""


class Death(BaseException):
    pass


@dataclass
class Card(Runner):
    """`large` wins above `crossover`. Every time is `slowness` times that on a plain card."""

    name: str = "H"
    arch: str = "sm_90"
    driver: str = "1"
    crossover: int = 20
    slowness: float = 1.0
    source: str = "original"
    dies_at: object = ()
    usage: object = None
    visits: list = field(default_factory=list)

    @property
    def setup(self):
        return Setup(self.arch, {"device": self.name, "driver": self.driver}, usage=self.usage)

    def source_hash(self, variant, problems):
        return self.source

    def prepare(self, problem, variants, deadline):
        time.sleep(0.002)
        if time.monotonic() > deadline:
            raise OutOfTimeError
        self.visits.append((problem[0], sorted(each.name for each in variants)))
        if problem[0] in self.dies_at:
            raise Death
        return {}

    def sample(self, variant, deadline):
        n = self.visits[-1][0]
        times = {"small": 100 * (n / (self.crossover + 0.5)) ** 3, "large": 100}
        return Sample(self.slowness * times.get(variant.name, 50 + variant.params.get("tile", 900)))

    @property
    def problems(self):
        return {problem for problem, _ in self.visits}


class InProcess:
    def __init__(self):
        self._service = service.DeviceService()
        logging.getLogger("autotune").handlers.pop()

    def serve(self, request):
        try:
            return self._service.serve(request)
        except Death:
            return "killed"

    def close(self):
        pass


@pytest.fixture
def cards(monkeypatch):
    """The machine's cards by name."""
    attached, level = {}, logging.getLogger("autotune").level
    monkeypatch.setattr(coordinator, "visible_gpus", lambda: attached)
    monkeypatch.setattr(service, "open_runner", lambda space, device: attached[device])
    monkeypatch.setattr(cluster, "ServiceProcess", InProcess)
    yield attached
    logging.getLogger("autotune").setLevel(level)


@pytest.fixture
def space(tmp_path):
    def write(sizes=range(1, 41), more=""):
        (tmp_path / "s.toml").write_text(SPACE % (list(sizes), more))
        return tmp_path / "s.toml"

    return write


@pytest.fixture
def sweep(tmp_path):
    return lambda path, **options: autotune.sweep_fleet(path, tmp_path / "r.sqlite", SweepOptions(**options))


def attach(cards, *new):
    cards.clear()
    cards.update({f"cuda:{at}": each for at, each in enumerate(new)})
    return new


def slownesses(results):
    """For each problem, those of the cards that its samples came from."""
    found = defaultdict(set)
    for n, name, time_us in results.samples[["n", "variant", "time"]].itertuples(index=False):
        plain = {"small": 100 * (n / 20.5) ** 3, "large": 100}.get(name, 950)
        found[n].add(round(time_us / plain, 6))
    return found


def test_each_kind_of_card_gets_a_table_and_cards_that_disagree_are_reported(
    cli, cards, space, tmp_path, monkeypatch
):
    monkeypatch.setattr("autotune.tuning.write_report", lambda results, path, fit: path.touch())
    fleet = attach(cards, Card(), Card(), Card("MI", "gfx942", crossover=8), Card("H-slow", crossover=32))
    done = cli("tune", space(), "--device", "all", "--out", tmp_path / "out", "--effort", "0.1", "--json")

    assert done.status == 0, done.err
    assert sorted(each for card in fleet[:2] for each, _ in card.visits) == list(range(1, 41))
    assert fleet[0].visits and fleet[1].visits and len(fleet[2].visits) == len(fleet[3].visits) == 40
    tables = [load_table(each["table"]) for each in json.loads(done.out)]
    last_small = {
        each.provenance["device"]: max(n for n in range(1, 41) if Lookup(each)(n) == "small")
        for each in tables
    }
    assert last_small == {"H": 20, "H-slow": 32, "MI": 8}
    assert all(arch in (tmp_path / "out" / "s.h").read_text() for arch in ("sm_90", "gfx942"))
    assert len(list((tmp_path / "out").glob("*.html"))) == 3
    assert done.err.count("are both sm_90, and disagree") == 1 and "new run" not in done.err


def test_the_calls_that_give_one_result_refuse_several_kinds_before_measuring(cards, space, tmp_path):
    fleet = attach(cards, Card(), Card("MI", "gfx942"))
    with pytest.raises(AutotuneError, match=r"H \(sm_90\) and MI \(gfx942\). Call sweep_fleet"):
        autotune.sweep_space(space(), tmp_path / "r.sqlite", SweepOptions(device="all"))
    assert not any(each.visits for each in fleet)


@pytest.mark.parametrize(
    ("odd", "cause"), [({"driver": "2"}, "driver"), ({"source": "new"}, "the source of")]
)
def test_a_card_unlike_the_others_of_its_kind_is_left_out(cards, space, sweep, caplog, odd, cause):
    fleet = attach(cards, Card(**odd), Card(), Card())
    [results] = sweep(space())
    assert not fleet[0].visits and len(slownesses(results)) == 40
    assert f"cuda:0 is left out: it differs from the other H (sm_90) in {cause}" in caplog.text


def test_the_search_bisects_keeps_its_budget_and_revisits_a_problem_on_its_own_card(cards, space, sweep):
    fleet = attach(cards, *(Card(slowness=each) for each in (1, 2, 3)))
    [results] = sweep(space([1, 8, 16, *range(32, 900, 8)]), budget="40%")

    assert len(results.samples.groupby(["n", "variant"])) <= 0.4 * 2 * 112
    assert all(len(each) == 1 for each in slownesses(results).values())
    assert set.union(*slownesses(results).values()) == {1, 2, 3}
    visits = [problem for card in fleet for problem, _ in card.visits]
    assert visits.count(20) > 1 and visits.count(21) > 1


def test_a_new_variant_joins_its_problem_s_card_or_else_all_are_timed_again(cards, space, sweep):
    first = attach(cards, Card(slowness=1), Card(slowness=2), Card(slowness=3))
    sweep(space())
    second = attach(cards, Card(slowness=1), Card(slowness=2))
    [results] = sweep(space(more='{ name = "new" }'))

    assert all(len(each) == 1 and each <= {1, 2} for each in slownesses(results).values())
    for before, now in zip(first, second, strict=False):
        assert {n for n, names in now.visits if names == ["new"]} == before.problems
    assert {n for card in second for n, names in card.visits if len(names) == 3} == first[2].problems != set()


def test_a_problem_that_kills_two_workers_is_recorded_and_can_be_retried(cards, space, sweep):
    fleet = attach(cards, Card(dies_at=[25]), Card(dies_at=[25]))
    samples = sweep(space())[0].samples

    assert [n for card in fleet for n, _ in card.visits].count(25) == 2
    failed = samples[samples.status != "ok"]
    assert set(failed.n) == {25} and list(failed.status) == ["crashed"] * 2
    assert all(failed.detail.str.contains("two workers were lost"))
    assert (
        len(samples.groupby(["n", "variant"])) == 80 and samples.groupby(["n", "variant"]).size().max() <= 3
    )

    fleet = attach(cards, Card(), Card())
    assert set(sweep(space(), retry_failed=True)[0].samples.status) == {"ok"}
    assert fleet[0].problems | fleet[1].problems == {25}


def test_a_worker_that_was_dead_already_does_not_count_against_a_problem(cards, space, sweep, monkeypatch):
    attach(cards, Card(dies_at=[1]), Card())
    lines, serve = [], InProcess.serve

    def call(line, request):
        if line not in lines:
            lines.append(line)
        if cards["cuda:0"].visits:
            cards["cuda:0"].dies_at = ()
            if line in lines[:2]:
                return "its job was cancelled"
        return serve(line, request)

    monkeypatch.setattr(InProcess, "serve", call)
    assert list(sweep(space([1]))[0].samples.status.unique()) == ["ok"]
    assert len(lines) > 2


def test_losing_every_worker_ends_with_a_message_and_keeps_what_was_finished(
    cards, space, sweep, monkeypatch, tmp_path
):
    [card] = attach(cards, Card(dies_at=[2]))
    monkeypatch.setattr(pool, "_REPLACEMENT_S", 0.2)
    monkeypatch.setattr(LocalCluster, "workers", lambda self: {} if 2 in card.problems else {"cuda:0": ""})
    with pytest.raises(AutotuneError, match=r"Every worker with a H was lost.*resumes"):
        sweep(space())
    assert set(autotune.load_results(tmp_path / "r.sqlite")[0].samples.n) == {1}


def test_a_worker_that_comes_late_joins_in(cards, space, sweep, monkeypatch):
    early, late = attach(cards, Card(), Card())
    monkeypatch.setattr(
        LocalCluster, "workers", lambda self: dict.fromkeys(list(cards)[: 1 + bool(early.visits)], "")
    )
    monkeypatch.setattr(pool, "_LARGEST_BATCH", 1)
    sample, deadline = early.sample, time.monotonic() + 30

    def waiting(*arguments):
        while not late.visits and time.monotonic() < deadline:
            time.sleep(0.01)
        return sample(*arguments)

    early.sample = waiting
    sweep(space())
    assert late.visits and sorted([*early.problems, *late.problems]) == list(range(1, 41))


def test_a_time_budget_ends_the_sweep_although_a_card_never_answers(cards, space, sweep, monkeypatch):
    sound, stuck = attach(cards, Card(), Card())
    closed, released, skipped_s, monotonic = threading.Event(), Future(), [], time.monotonic

    def hang(*_):
        # The first problem is measured whatever the budget, and either card may get it.
        if len(sound.visits) + len(stuck.visits) == 1:
            return Sample(1)
        # The budget runs out here, and not when a slow machine happens to get this far.
        skipped_s.append(7200)
        released.set_result(closed.wait(60))
        return Sample(1)

    stuck.sample = hang
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(skipped_s))
    monkeypatch.setattr(InProcess, "close", lambda self: closed.set())
    [results] = sweep(space(), budget="1h")
    # The sweep does not wait for that card's thread, so the test must.
    assert released.result(60)
    assert 0 < len(slownesses(results)) < 40


def test_a_budgeted_tune_confirms_each_kind_s_threshold_on_its_own_cards(cards, space, tmp_path, monkeypatch):
    monkeypatch.setattr("autotune.tuning.write_report", lambda results, path, fit: None)
    attach(cards, Card("MI", "gfx942", crossover=8), Card(crossover=16), Card(crossover=16, slowness=3))
    done = autotune.tune_fleet(space(), tmp_path / "out", SweepOptions(budget="1h"))
    sides = {each.fit.table.arch: each.fit.confirmation.sides for each in done}
    assert {arch: [(e.problem["n"], e.fastest, e.holds) for e in found] for arch, found in sides.items()} == {
        "gfx942": [(8, "small", True), (9, "large", True)],
        "sm_90": [(16, "small", True), (17, "large", True)],
    }


def test_trials_keep_each_problem_to_one_card_and_their_winner_is_swept_on_all(cards, space, sweep):
    fleet = attach(cards, Card(), Card(slowness=5))
    path = space(more='{ name = "t{tile}", params = { tile = 16 }, search = { tile = [1, 4, 16] } }')
    [results] = sweep(path, trials=4)
    assert set(results.samples.query("variant == 't1'").n) == set(range(1, 41))
    first, second = ({n for n, names in card.visits if "t4" in names} for card in fleet)
    assert first | second and not first & second


@pytest.mark.usefixtures("scripted_monitor")
def test_what_a_shared_card_measured_is_taken_again_on_a_quiet_one(cards, space, sweep, monkeypatch):
    class Always:
        def look(self, deadline, force=False):
            return Contention("a neighbour", 0)

    monkeypatch.setattr("autotune.sweep.sweeping.PATIENCE_S", 0)
    _, shared = attach(cards, Card(), Card(slowness=7, usage=Always()))
    [results] = sweep(space())
    assert shared.visits and set.union(*slownesses(results).values()) == {1}
    assert not any(results.samples["flags"].str.contains("disturbed"))


@pytest.mark.parametrize(
    ("change", "words"), [("unlink", "it cannot read"), ("write_text", "differs from this machine's")]
)
def test_a_worker_without_the_space_s_file_is_told_to_share_it(space, change, words):
    order = service.WorkerSpec.of(load_space(path := space()), None, 0)
    path.unlink() if change == "unlink" else path.write_text("")
    request = pickle.dumps(("open", (order, "cpu", 0, "seat", "host"), 0))
    error = str(pickle.loads(InProcess().serve(request))[0])
    assert words in error and "file system that all workers share" in error


def test_every_built_in_space_can_be_sent_to_a_worker():
    for name in built_in_spaces():
        space = load_space(name)
        sent = pickle.loads(pickle.dumps(service.WorkerSpec.of(space, None, 0)))
        assert sent.built_in and [each.name for each in sent.space.variants] == [
            e.name for e in space.variants
        ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--device", "all"], "finds no NVIDIA or AMD GPU"),
        (["--device", "cuda:0,CUDA:0"], "each device once"),
        (["--device", "all,cpu"], "write all, or each device once"),
        (["--device", "cuda:0,cuda:1", "--scheduler", "unused"], "drives one device"),
        (["--device", "cuda:0,cuda:1", "--set", "q=1"], "error: --set: there is no axis 'q'"),
        (["--scheduler", " "], "--scheduler is empty"),
    ],
)
def test_a_mistake_gets_one_message(cli, cards, space, tmp_path, arguments, words):
    attach(cards, *[Card(), Card()] * ("all" not in arguments))
    done = cli("sweep", space(), "--out", tmp_path / "r.sqlite", *arguments)
    assert (done.status, done.err.count("\n")) == (2, 1) and words in done.err
    assert not (tmp_path / "r.sqlite").exists()
