import sqlite3
from contextlib import closing

import pytest

from autotune.results.loading import load_results
from tests.results.reports import COMPARISON, CONSOLE, LOG, MARKDOWN, TRACE, jsonl, quoted_csv, records, sql


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Writes the files, imports them into r.sqlite and returns the outcome."""
    monkeypatch.chdir(tmp_path)

    def importing(files, *options, arch=("--arch", "gfx1100")):
        for argument, text in files.items():
            path = tmp_path / argument.rpartition("=")[2]
            path.parent.mkdir(exist_ok=True)
            if text is not None:
                path.write_text(text, encoding="utf-8")
        return cli("import", *files, *arch, *options, "--out", "r.sqlite")

    return importing


def stored(*, rate=True, **options):
    """The axes and the sorted rows of r.sqlite, with rates or times."""
    [results] = load_results("r.sqlite", **options)
    frame = results.samples.assign(
        time=(1 / results.samples["time"] if rate else results.samples["time"]).round(6)
    )
    return list(results.run.axes), sorted(frame[[*results.run.axes, "variant", "time"]].to_numpy().tolist())


def test_a_comparison_names_its_own_variants(run):
    assert run({"pr.md": COMPARISON}).status == 0
    assert stored() == (
        ["type", "n", "depth"],
        [
            ["q4_K", 1, 1024, "master", 100],
            ["q4_K", 1, 1024, "my-branch", 80],
            ["q4_K", 64, 0, "master", 1000],
            ["q4_K", 64, 0, "my-branch", 1250],
        ],
    )


def test_files_of_different_forms_meet_on_one_problem_when_imported_one_at_a_time(run):
    run({"a=x.md": MARKDOWN})
    run({"b.jsonl": jsonl(records(avg_ts=500))})
    assert stored()[1][2:] == [["q4_K", 64, 0, "a", 1250], ["q4_K", 64, 0, "b", 500]]
    [results] = load_results("r.sqlite")
    assert results.run.fingerprint["device"] == "Card"
    assert "main tensor type" in " ".join(results.run.notes)


def test_importing_again_adds_only_what_the_file_has_gained(run):
    run({"a.jsonl": jsonl(records())})
    assert "0 samples added, 2 already there" in run({"a.jsonl": None}).out
    assert "2 samples added, 2 already there" in run({"a.jsonl": jsonl(records() + records(avg_ts=7))}).out
    assert len(stored()[1]) == 4


def test_a_database_of_two_commits_gives_a_variant_for_each(run):
    with closing(sqlite3.connect("bench.sqlite")) as db:
        db.executescript(sql(records() + records(build_commit="def5678")))
    run({"bench.sqlite": None})
    assert {row[3] for row in stored()[1]} == {"abc1234", "def5678"}


def test_a_setting_is_an_axis_only_if_it_varies_within_a_variant(run, caplog):
    run({"a.jsonl": jsonl(records()), "b.jsonl": jsonl(records(flash_attn=0))})
    assert stored()[0] == ["type", "n", "depth"]
    assert "different flash_attn" in caplog.text
    run({"a.jsonl": jsonl(records(flash_attn=0))})
    assert stored()[0] == ["type", "n", "depth", "flash_attn"]
    assert stored(ignore=["flash_attn"])[0] == ["type", "n", "depth"]


def test_two_models_of_one_type_are_repeats_of_the_ratio(run):
    run({"pr.md": COMPARISON + "| llama 9B Q4_K_S | 64 | pp512 | 100.00 | 125.00 | 1.25 |\n"})
    assert [row[3:] for row in stored()[1] if row[1] == 64] == [["master", 1000]] * 2 + [
        ["my-branch", 1250]
    ] * 2


def test_variants_timed_on_different_models_are_not_compared(run, caplog):
    run({"a.jsonl": jsonl(records()), "b.jsonl": jsonl(records(model_type="llama 9B Q4_K - Small"))})
    assert {row[3] for row in stored()[1]} == {"a"}
    assert "Left out llama 9b" in caplog.text


def test_two_cards_stay_apart(run):
    run({"a.jsonl": jsonl(records() + records(gpu_info="Other"))})
    assert [each.run.fingerprint["device"] for each in load_results("r.sqlite")] == ["Card", "Other"]


def test_test_backend_ops_gives_a_space_for_each_operation_on_the_logged_arch(run):
    assert "mul_mat on gfx1100" in run({"hip=log.txt": CONSOLE}, arch=()).out
    axes, rows = stored(rate=False, space="mul_mat")
    assert (axes, rows[1:]) == (
        ["type", "m", "k", "n"],
        [["q4_0", 64, 256, 1, "hip", 12.5], ["q4_0", 64, 256, 8, "hip", 40]],
    )
    assert load_results("r.sqlite", space="mul_mat")[0].samples["status"].tolist().count("unsupported") == 1


def test_a_comparison_of_operations_is_read(run):
    header = "Backend\tGGML op\tOp parameters\tTFLOPS master\tTFLOPS b1\tSpeedup\n"
    run({"pr.tsv": header + "ROCm0\tMUL_MAT\ttype_a=q4_0,m=64,n=1,k=256\t2.00\t2.50\t1.25\n"})
    assert stored()[1] == [["q4_0", 64, 256, 1, "b1", 2.5], ["q4_0", 64, 256, 1, "master", 2]]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("n,mmq_us,blas_us\n1,2.5,4000\n8,,3.5\n", []),
        ("N,MMQ_US,BLAS_US\n1,2.5,4000\n8,,3.5\n", []),
        ("Timings;;;\nN;mmq (µs);blas (ms);Speedup\n1;2,5;4;9\n8;-;0,0035;\n", []),
        ("n,mmq,blas\n1,2.5,4000\n8,n/a,3.5\n", ["--measure", "time_us"]),
        ("mmq,n,blas\n2.5,1,4000\n,8,3.5\n", ["--measure", "time_us", "--variants", "mmq,blas"]),
    ],
)
def test_a_csv_may_have_a_column_a_variant(run, text, options):
    assert run({"wide.csv": text}, *options).status == 0
    assert stored(rate=False) == (["n"], [[1, "blas", 4000], [1, "mmq", 2.5], [8, "blas", 3.5]])


def test_a_label_names_the_variant_of_a_csv(run):
    run({"mmq=a.csv": "n,time_us\n1,2\n", "blas=b.csv": "n,variant,time_us\n1,x,3\n"})
    assert stored(rate=False)[1] == [[1, "blas", 3], [1, "mmq", 2]]


def test_a_missing_arch_is_asked_for(run):
    assert "--arch" in run({"a.md": MARKDOWN}, arch=()).err
    assert "on gfx1100" in run({"a.md": LOG + MARKDOWN}, arch=()).out


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"bad.csv": quoted_csv(records()).partition("\n")[0]}, "no timings"),
        ({"bad.sql": sql(records()).partition("INSERT")[0]}, "no timings"),
        ({"bad.json": "[\n]\n"}, "no timings"),
        ({"bad.txt": ""}, "it is empty"),
        ({"bad.txt": LOG + "llama_model_load: error loading model\n"}, "no timings"),
        ({"bad.txt": "  MUL_MAT(type_a=f32,m=16): OK\n"}, "no timings"),
        ({"bad.csv": '"backend_name","op_name","op_params"\n"CPU","ADD","type=f32"\n'}, "no timing columns"),
        ({"bad.csv": TRACE}, "rocprofv3 trace"),
        ({"bad.sql": sql(records())[:-30]}, "INSERT at line 16"),
        ({"bad.md": MARKDOWN.replace("Q4_K - Medium", "?")}, "line 3: the model"),
        ({"x=bad.md": COMPARISON}, "Leave out `x=`"),
        ({"bad.csv": "n,mmq,blas\n1,2.5,4.5\n"}, "--measure"),
        ({"bad.csv": "n,mmq,blas\n1,2,4\n"}, "--variants"),
        ({"bad.csv": "run,n,variant,time\n1,1,a,1\n2,1,b,1\n"}, "--ignore run"),
        ({"bad/good.md": MARKDOWN}, "LABEL=FILE"),
        ({"bad.md": None}, "cannot read"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(run, tmp_path, files, complaint):
    outcome = run({"good.md": MARKDOWN, **files})
    assert (outcome.status, outcome.out) == (2, "")
    assert "bad" in outcome.err
    assert complaint in outcome.err
    assert not (tmp_path / "r.sqlite").exists()


def test_the_importers_are_listed_and_one_can_be_named(cli, run):
    assert {"llama-bench", "tidy-csv", "wide-csv"} <= set(cli("import", "--list-formats").out.split())
    assert "no timings" in run({"a.csv": "n,variant,time\n1,a,1\n"}, "--format", "llama-bench").err
    assert "Did you mean 'tidy-csv'" in run({"a.csv": None}, "--format", "tidycsv").err
