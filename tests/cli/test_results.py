from dataclasses import replace

from tests.results.example import RUN, write_store


def test_the_csv_has_a_row_for_each_sample_and_failure(cli, tmp_path):
    assert cli("results", write_store(tmp_path / "r.sqlite"), "--csv").out.splitlines() == [
        "arch,type,n,density,variant,time_us,weight,status",
        "gfx908,q4_0,1,0.5,vec,10.0,2.0,ok",
        "gfx908,q4_0,1,0.5,vec,10.5,2.0,ok",
        "gfx908,q4_0,1,0.5,blas,30.25,2.0,ok",
        "gfx908,q8_0,8,1.0,vec,,1.0,wrong",
        "gfx908,q8_0,8,1.0,blas,31.0,1.0,ok",
    ]


def test_a_csv_of_rates_comes_back_from_a_store_as_it_was(cli, tmp_path):
    text = "arch,n,variant,throughput,weight,status\nsm_90,1,a,1278.43,1.0,ok\nsm_90,1,b,49.0,1.0,ok\n"
    (tmp_path / "in.csv").write_text(text)
    cli("import", tmp_path / "in.csv", "--out", tmp_path / "r.sqlite")
    assert cli("results", tmp_path / "r.sqlite", "--csv").out == text


def test_the_summary_has_the_fingerprint_and_the_failures_by_cause(cli, tmp_path):
    out = cli("results", write_store(tmp_path / "r.sqlite")).out
    for part in (
        "matmul on gfx908",
        "2 problems, 4 cells (1 failed), 4 samples",
        "driver: 1.0",
        "1 wrong (vec): error 0.3",
    ):
        assert part in out


def test_two_cards_of_one_arch_are_not_mixed_in_one_csv(cli, tmp_path):
    path = write_store(write_store(tmp_path / "r.sqlite"), replace(RUN, fingerprint={"device": "Other"}))
    refused = cli("results", path, "--csv")
    assert (refused.status, "--device: 'Example card', 'Other'" in refused.err) == (2, True)
    assert len(cli("results", path, "--csv", "--device", "Other").out.splitlines()) == 6
