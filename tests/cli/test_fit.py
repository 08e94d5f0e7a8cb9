import json

import pytest

from autotune.cli.fit_options import fit_options
from autotune.results.model import Cell, Run
from autotune.results.store import Store
from autotune.table import Lookup, Variant, load_table


@pytest.fixture
def timings(tmp_path):
    """vec wins to n=4 and exists to n=8; slow never wins."""

    def write(*archs):
        rows = [
            f"{arch},{n},{variant},{time}\n"
            for arch in archs or ["gfx908"]
            for n in (1, 2, 4, 8, 16)
            for variant, time in (("vec", n), ("tile", 6), ("slow", 50))
            if variant != "vec" or n <= 8
        ]
        path = tmp_path / "timings.csv"
        path.write_text("arch,n,variant,time_us\n" + "".join(rows))
        return path

    return write


def test_fit_writes_the_table_and_says_what_it_found(cli, timings, tmp_path):
    done = cli("fit", timings(), "--out", tmp_path / "t.json", "--incumbent", "tile")
    assert done.status == 0
    assert [Lookup(load_table(tmp_path / "t.json"))(n) for n in (4, 5)] == ["vec", "tile"]
    gain = f"{(6 * 3 * 1.5) ** (1 / 5):.3f}x"
    for text in (
        "n <= 4",
        "In-sample",
        gain,
        "Size against",
        "never win: slow",
        "vec was measured only where n <= 8",
    ):
        assert text in done.out


def test_json_is_all_that_goes_to_standard_output(cli, timings, tmp_path):
    report = json.loads(cli("fit", timings(), "--out", tmp_path / "t.json", "--json").out)
    assert (report["leaves"], report["never_win"], report["regions"]) == (2, ["slow"], {"vec": "n <= 8"})


def test_an_earlier_table_can_be_the_incumbent_and_the_output(cli, timings, tmp_path):
    table = tmp_path / "t.json"
    cli("fit", timings(), "--out", table)
    report = json.loads(cli("fit", timings(), "--out", table, "--incumbent", table, "--json").out)
    assert (report["leaves"], report["gain_over_incumbent"]) == (1, 1)
    assert [Lookup(load_table(table))(n) for n in (4, 5)] == ["vec", "tile"]


def test_several_archs_need_a_choice_or_a_folder(cli, timings, tmp_path):
    both = timings("gfx908", "sm_90")
    refused = cli("fit", both, "--out", tmp_path / "t.json")
    assert refused.status == 2
    assert "gfx908, sm_90. Choose one with --arch" in refused.err
    cli("fit", both, "--out", tmp_path / "t.json", "--arch", "sm_90")
    assert load_table(tmp_path / "t.json").arch == "sm_90"
    cli("fit", both, "--out", tmp_path / "models")
    assert sorted(each.name for each in (tmp_path / "models").iterdir()) == ["gfx908.json", "sm_90.json"]


def test_a_second_card_of_an_arch_gets_its_own_file(cli, tmp_path):
    with Store(tmp_path / "r.sqlite", create=True) as store:
        for device in ("Card A", "Card B/80"):
            run = Run("toy", "sm_90", {"n": "int"}, (Variant("a"),), fingerprint={"device": device})
            store.add(store.open_run(run), [Cell((1,), "a", (1.0,))])
    for _ in range(2):
        assert cli("fit", tmp_path / "r.sqlite", "--out", tmp_path / "models").status == 0
    devices = {each.name: load_table(each).provenance["device"] for each in (tmp_path / "models").iterdir()}
    assert devices == {"sm_90.json": "Card A", "sm_90.Card-B-80.json": "Card B/80"}


@pytest.mark.parametrize(("text", "guard"), [("5%", 0.05), ("2,5 %", 0.025), ("0", 0), ("off", None)])
def test_a_percentage_is_read_as_people_type_it(text, guard):
    assert fit_options(guard=text).guard == guard


def test_requires_is_split_at_the_sign_that_is_no_comparison():
    given = ["vec=n<=8", "vec = type == 'x'", "Conv<3>=n>=2"]
    assert fit_options(requires=given).requires == {"vec": "(n<=8) and (type == 'x')", "Conv<3>": "n>=2"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--guard", "0.05"], "0.05% or 5%"),
        (["--guard", "5"], "percent sign: 5%"),
        (["--min-gain", "-2%"], "from 0% to 100%"),
        (["--min-gain", "nan%"], "write a percentage"),
        (["--guard", "5%"], "these results have none"),
        (["--max-leaves", "0"], "at least 1"),
        (["--incumbent", "tiel"], "Did you mean 'tile'?"),
        (["--incumbent", "'vec' if n <= 8 else 'tiles'"], "Did you mean 'tile'?"),
        (["--incumbent", "vec if n <= 8 else tile"], "needs quotes"),
        (["--incumbent", "n <= 8"], "a string is needed"),
        (["--incumbent", "gone.json"], "gone.json: cannot read it"),
        (["--split-on", "type"], "no axis 'type'"),
        (["--group-by", "N"], "Did you mean 'n'?"),
        (["--requires", "n <= 8"], "VARIANT=EXPR"),
        (["--requires", "vek=n <= 8"], "no variant 'vek'"),
        (["--requires", "vec=m <= 8"], "unknown name 'm'"),
        (["--outside", "clamp"], "incumbent or nearest"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_the_old_table(cli, timings, tmp_path, flags, message):
    (tmp_path / "t.json").write_text("old")
    done = cli("fit", timings(), "--out", tmp_path / "t.json", *flags)
    assert (done.status, done.out, (tmp_path / "t.json").read_text()) == (2, "", "old")
    assert message in done.err


def test_the_results_are_never_overwritten(cli, timings):
    path = timings()
    before = path.read_text()
    assert cli("fit", path, "--out", path).status == 2
    assert path.read_text() == before


def test_a_card_on_which_everything_failed_does_not_cost_the_others_their_tables(cli, timings, tmp_path):
    path = timings("gfx908")
    path.write_text(path.read_text() + "gfx803,1,vec,inf\ngfx803,1,tile,-1\n")
    done = cli("fit", path, "--out", tmp_path / "tables")
    assert done.status == 0
    assert [each.name for each in (tmp_path / "tables").iterdir()] == ["gfx908.json"]
    assert "gfx803 (an unnamed card) gets no table" in done.err
