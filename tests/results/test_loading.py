import csv
import gzip
import io
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.errors import AutotuneError
from autotune.results.listing import tidy_csv
from autotune.results.loading import load_results
from autotune.results.model import Cell
from tests.results.example import CELLS, RUN, write_store

CLEAN = """\
arch,type,m,variant,time_us
gfx908,q4_K,4096,mmq,1250.5
gfx908,q4_K,4096,blas,12.25
gfx908,q8_0,512,mmq,3.0
gfx908,q8_0,512,blas,4.125
"""
ROWS = [
    ["q4_K", 4096, "mmq", 1250.5],
    ["q4_K", 4096, "blas", 12.25],
    ["q8_0", 512, "mmq", 3.0],
    ["q8_0", 512, "blas", 4.125],
]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def run(*contents, **options):
        paths = [tmp_path / f"{name}.csv" for name, _ in zip("abc", contents, strict=False)]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_results(paths, **options)

    return run


def rows(results):
    return results.samples[[*results.run.axes, "variant", "time"]].to_numpy().tolist()


SAVES = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("4096", "4.096").replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("4096", '"4,096"').replace("1250.5", '"1,250.5"'),
    "title and blank rows": "MI100, March;;;;\n;;;;\n" + EUROPEAN.replace("12,25\n", "12,25\n;;;;\n\n"),
    "capital header": CLEAN.replace("arch,type,m,variant,time_us", "Arch,Type,M,Variant,Time (µs)"),
    "stray capitals": CLEAN.replace("512,mmq", "512,MMQ").replace("gfx908,q8", "GFX908:xnack-,q8"),
    "spaces and an empty column": CLEAN.replace(",", " , ").replace("\n", ",\n"),
    "in a code block": f"```csv\n{CLEAN}```\n",
    "a stray full stop": CLEAN.replace("512,mmq", "512,mmq."),
    "a total": CLEAN + "Total,,9216,,1269.875\n",
    "two files joined": CLEAN.replace("12.25\n", "12.25\narch,type,m,variant,time_us\n"),
    "whole numbers as floats": CLEAN.replace("4096", "4096.0"),
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.replace("us\n", "us\n---,---\n").splitlines()
    ),
}


@pytest.mark.parametrize("save", SAVES)
def test_a_spreadsheets_save_reads_as_the_clean_file(load, save):
    [results] = load(SAVES[save])
    assert (results.run.arch, results.run.axes, rows(results)) == (
        "gfx908",
        {"type": "category", "m": "int"},
        ROWS,
    )


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "it is empty"),
        ("a,b\n1,2\n", "neither a results store nor a tidy CSV"),
        ("n,variant,time_us\n", "no timings"),
        (CLEAN.replace("12.25", "12,25"), "line 3 has 6 fields"),
        (CLEAN.replace("12.25", "fast"), "line 3, column time_us: 'fast' is not a number"),
        (CLEAN.replace("12.25", '"12,25"'), "line 3.*decimal comma"),
        (CLEAN.replace("q8_0,512,mmq", "q8_0,,mmq"), "line 4, column m: it is empty"),
        (CLEAN.replace("blas,4", '"blas,4'), "quote is never closed"),
        ("n;variant;time_us\n1;a;1,250\n1;b;7\n", "'1,250' may be 1.250 or 1250"),
        ("n,variant,time_us,throughput\n1,a,1,2\n", "--ignore throughput"),
        ("n,n,variant,time\n1,1,a,1\n", "two columns are called 'n'"),
        ("n,variant,time,weight\n1,a,1,-1\n", "weight must be 0 or more"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "not a whole gzip file"),
    ],
    ids=lambda each: ascii(each)[-24:],
)
def test_a_fault_is_named_with_its_place(load, content, complaint):
    with pytest.raises(AutotuneError, match=f"a.csv: .*{complaint}"):
        load(content)


@pytest.mark.parametrize(
    ("measure", "unit", "time"),
    [
        ("time_ms", "us", 4000),
        ("time_ns", "us", 0.004),
        ("time_s", "us", 4e6),
        ("time", "relative", 4),
        ("throughput", "relative", 0.25),
    ],
)
def test_measures_become_times(load, measure, unit, time):
    [results] = load(f"n,variant,{measure}\n1,a,4\n")
    assert (results.run.unit, results.samples["time"].tolist()) == (unit, [time])


def test_odd_times_and_failures_are_passed_on(load):
    [results] = load("n,variant,time_us,status\n1,a,0,OK\n1,b,-1,\n1,c,,ok\n1,d,5,timeout\n1,e,5,segfault\n")
    assert [None if math.isnan(each) else each for each in results.samples["time"]] == [
        0,
        None,
        None,
        None,
        None,
    ]
    assert results.samples["status"].tolist() == ["ok", "failed", "ok", "timeout", "failed"]


def test_titles_become_names_that_expressions_can_read(load):
    [results] = load("M,batch size,in,2d,flags,variant,time\n1,1,1,1,1,a,1\n")
    assert list(results.run.axes) == ["M", "batch_size", "in_", "x2d", "flags_"]


def test_a_csv_without_an_arch_takes_the_given_one_or_warns(load, caplog):
    assert load("n,variant,time\n1,a,1\n", arch="sm_90")[0].run.arch == "sm_90"
    assert not caplog.text
    assert load("n,variant,time\n1,a,1\n")[0].run.arch == "unknown"
    assert "--arch" in caplog.text


def test_archs_stay_apart(load):
    both = CLEAN.replace("gfx908,q8", "gfx942,q8")
    assert [rows(each) for each in load(both)] == [ROWS[:2], ROWS[2:]]
    assert [rows(each) for each in load(both, arch="gfx942")] == [ROWS[2:]]
    with pytest.raises(AutotuneError, match="no results for the arch 'sm_90'"):
        load(both, arch="sm_90")


def test_csvs_with_the_same_axes_merge_and_others_do_not(load):
    [results] = load(CLEAN, "m,type,variant,time_ms,arch\n512,q8_0,mmq,2,gfx908\n")
    assert rows(results) == [*ROWS, ["q8_0", 512, "mmq", 2000]]
    with pytest.raises(AutotuneError, match="differ in the axis k, the axis m"):
        load(CLEAN, CLEAN.replace(",m,", ",k,"))


def test_columns_that_describe_rows_are_named_and_can_be_ignored(load):
    lines = [f"{n * 3 + v},{n},{v * 16},v{v},1.5\n" for n in range(6) for v in range(3)]
    text = "row,n,registers,variant,time_us\n" + "".join(lines)
    with pytest.raises(AutotuneError, match="--ignore row,registers"):
        load(text)
    assert list(load(text, ignore=["row", "Registers"])[0].run.axes) == ["n"]
    with pytest.raises(AutotuneError, match="Did you mean 'registers'"):
        load(text, ignore=["row", "register"])


def test_of_one_cards_runs_the_newest_is_used_and_that_is_said(tmp_path, caplog):
    path, cell = write_store(tmp_path / "r.sqlite"), Cell(("q4_0", 1, 0.5), "vec", (7.0,))
    write_store(path, replace(RUN, fingerprint={**RUN.fingerprint, "driver": "2.0"}), [cell])
    write_store(path, replace(RUN, fingerprint={"device": "Other card"}))
    newest, other = load_results(path)
    assert (rows(newest), other.run.fingerprint["device"]) == ([["q4_0", 1, 0.5, "vec", 7.0]], "Other card")
    assert "differs in driver" in caplog.text


def test_stores_with_one_fingerprint_are_repeats_unless_a_source_differs(tmp_path, caplog):
    first, second = write_store(tmp_path / "a.sqlite"), write_store(tmp_path / "b.sqlite")
    assert len(load_results([first, second])[0].samples) == 10
    changed = replace(RUN, variants=(replace(RUN.variants[0], source_hash="new"), RUN.variants[1]))
    assert len(load_results([first, write_store(tmp_path / "c.sqlite", changed, CELLS[:1])])[0].samples) == 2
    assert "the source of vec" in caplog.text


NAMES = st.lists(st.sampled_from([*"=+-@'\",;|\n é", "*/", "</script>"]), max_size=4).map(
    lambda each: "".join(each).lstrip() + "z"
)


@settings(max_examples=15)
@given(NAMES, NAMES, st.floats(1e-9, 1e12), st.integers(-(2**63), 2**63 - 1))
def test_the_tidy_csv_of_a_store_reads_back_and_holds_no_formula(
    tmp_path_factory, variant, category, time, n
):
    folder = tmp_path_factory.mktemp("round_trip")
    run = replace(RUN, variants=(replace(RUN.variants[0], name=variant),))
    text = tidy_csv(
        [write_store(folder / "r.sqlite", run, [Cell((category, n, 0.5), variant, (time, 1.0), weight=3.0)])]
    )
    (folder / "r.csv").write_text(text, encoding="utf-8")
    [results] = load_results(folder / "r.csv")
    assert rows(results) == [[category, n, 0.5, variant, each] for each in (time, 1.0)]
    assert results.samples["weight"].tolist() == [3.0, 3.0]
    assert not any(
        row[name][0] in "=+-@" for row in csv.DictReader(io.StringIO(text)) for name in ("type", "variant")
    )
