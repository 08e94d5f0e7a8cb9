import pytest

from autotune import AutotuneError, SweepOptions, sweep_space

CPU = SweepOptions(device="cpu")
FAULTS = {
    "wrong": ("wrong", "normalised mean square error of 0.0025"),
    "lazy": ("wrong", "not written"),
    "one_off": ("wrong", "one value of y"),
    "overrun": ("wrong", "past the end of y"),
    "vandal": ("wrong", "normalised mean square error"),
    "after_the_vandal": ("ok", ""),
    "segfault": ("crashed", "signal 11"),
    "abort": ("crashed", "last words"),
    "late_crash": ("crashed", "signal 6"),
    "syntax": ("compile_error", "twice.c:7"),
    "no_entry": ("crashed", "cannot load absent"),
    "greedy": ("out_of_memory", "cannot allocate"),
    "good": ("ok", ""),
}


def cells(results):
    return {row.variant: row for row in results.samples.itertuples()}


def test_each_fault_is_recorded_with_its_cause_and_the_rest_are_timed(make_space, tmp_path):
    found = cells(sweep_space(make_space(FAULTS), tmp_path / "r.sqlite", CPU))
    assert {name: row.status for name, row in found.items()} == {
        name: each[0] for name, each in FAULTS.items()
    }
    for name, (status, cause) in FAULTS.items():
        assert cause in found[name].detail
        assert (found[name].time > 0) == (status == "ok")


def test_a_hang_costs_one_cell_and_a_variant_that_only_hangs_is_dropped(make_space, tmp_path):
    space = make_space(["hang", "good"], sizes=range(10, 15), timing="limit_s = 1")
    samples = sweep_space(space, tmp_path / "r.sqlite", CPU).samples
    assert list(samples[samples.variant == "hang"].status) == ["timeout"] * 3
    assert set(samples[samples.status == "ok"].n) == set(range(10, 15))


@pytest.mark.parametrize(
    ("misdeed", "cause"), [("sleep 60", "no answer in 1 s"), ("kill -9 $PPID", "signal 9")]
)
def test_a_compiler_that_hangs_or_kills_its_worker_costs_one_variant(
    make_space, tmp_path, monkeypatch, misdeed, cause
):
    wrapper = tmp_path / "cc"
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *kernel.c*) grep -qs \'FAULT "cursed"\' -- "$@" && {misdeed};; esac\n'
        'cc "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", str(wrapper))
    sweep_space(make_space(["good"]), tmp_path / "warm.sqlite", CPU)
    limit = "compile_limit_s = 1" if "sleep" in misdeed else ""
    found = cells(sweep_space(make_space(["cursed", "good"], timing=limit), tmp_path / "r.sqlite", CPU))
    assert (found["cursed"].status, found["good"].status) == ("compile_error", "ok")
    assert cause in found["cursed"].detail


def test_a_variant_that_failed_is_never_chosen(cli, make_space, tmp_path):
    done = cli("tune", make_space(["lazy", "slow"]), "--device", "cpu", "--out", tmp_path)
    assert "warning: lazy: wrong at n=4000" in done.err
    [table] = (tmp_path / "models" / "twice").iterdir()
    assert cli("select", table, "n=4000").out.split()[0] == "slow"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def reference", "def referee", "needs a function `reference`"),
        ("import numpy", "import nimpy", r"family.py:3: cannot be imported: ModuleNotFoundError"),
        ('params["fault"]', 'params["falt"]', r"family.py:\d+: plan\(\) failed for n=4000: KeyError: 'falt'"),
        ('["x", "y", ', '["x", "z", ', "no array or scratch 'z'"),
        ('["n"], np.float32)', '["n"])', r"x is float64\[4000\], but arrays\(\) says float32\[4000\]"),
        ("2 * given", "0 * given", "all zeros"),
        ("twice.c", "thrice.c", "thrice.c: cannot read it"),
    ],
)
def test_a_mistake_in_the_family_is_named(make_space, tmp_path, old, new, message):
    family = tmp_path / "family.py"
    family.write_text(family.read_text().replace(old, new))
    with pytest.raises(AutotuneError, match=message):
        sweep_space(make_space(["good"]), tmp_path / "r.sqlite", CPU)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('2 * given["x"]', '2 * inputs(problem)["x"]'),
        ("def plan", 'def other_inputs(problem):\n    return {"x": inputs(problem)["x"] + 1}\n\ndef plan'),
    ],
    ids=["a reference that ignores its inputs", "the family's own other inputs"],
)
def test_state_is_found_and_a_right_kernel_passes_with(make_space, tmp_path, old, new):
    family = tmp_path / "family.py"
    family.write_text(family.read_text().replace(old, new))
    found = cells(sweep_space(make_space(["once", "good"]), tmp_path / "r.sqlite", CPU))
    assert (found["once"].status, found["good"].status) == ("wrong", "ok")
