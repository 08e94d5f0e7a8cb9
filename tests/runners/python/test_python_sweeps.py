import runpy
import textwrap
from pathlib import Path

import pytest

import autotune

EXAMPLES = Path(__file__).parents[3] / "examples"
SPACE = """
    [runner]
    kind = "python"
    module = "sums.py"
    trusted = "whole"

    [timing]
    limit_s = 5

    [axes]
    n = { kind = "int", values = [64, 1000] }

    [[variants]]
    name = "whole"

    [[variants]]
    name = "blocks{size}"
    grid = { size = [16, 50] }
"""
MODULE = """
    import os
    import time

    import LIBRARY as xp
    from scale import SCALE

    def arguments(n):
        return xp.linspace(0, 1, n)

    def whole(x):
        return SCALE * x.sum()

    def run(x, size):
        return SCALE * sum(x[at : at + size].sum() for at in range(0, len(x), size))

    def drops_the_tail(x):
        return whole(x[:64])

    def overruns_far(x):
        xp.lib.stride_tricks.as_strided(x, (len(x) + 12000,), (8,))[len(x) :] = 0
        return whole(x)

    def crashes(x):
        os.abort()

    def hangs(x):
        time.sleep(1000)
"""


def write(folder, library="numpy", more=""):
    (folder / "scale.py").write_text("SCALE = 2\n")
    (folder / "sums.py").write_text(textwrap.dedent(MODULE).replace("LIBRARY", library))
    (folder / "sums.toml").write_text(textwrap.dedent(SPACE) + more)
    return folder / "sums.toml"


def statuses(results):
    return {(row.variant, row.n): row.status for row in results.samples.itertuples()}


def test_pytorch_is_tuned_past_a_crash_a_hang_and_a_wrong_variant(torch, cli, tmp_path):
    faulty = "".join(
        f'[[variants]]\nname = "{name}"\nrequires = "n == 64"\n' for name in ("crashes", "hangs")
    )
    space = write(tmp_path, "torch", faulty + '[[variants]]\nname = "drops_the_tail"\n')
    done = cli("tune", space, "--device", "cpu", "--out", tmp_path / "out", "--format", "python")
    assert done.status == 0, done.err
    [results] = autotune.load_results(tmp_path / "out" / "results" / "sums.sqlite")
    assert {cell: status for cell, status in statuses(results).items() if status != "ok"} == {
        ("crashes", 64): "crashed",
        ("hangs", 64): "timeout",
        ("drops_the_tail", 1000): "wrong",
    }
    assert results.run.fingerprint["torch"] == torch.__version__
    exported = runpy.run_path(tmp_path / "out" / "sums.py")
    for n in (64, 1000):
        assert statuses(results)[exported["select"](results.run.arch, n), n] == "ok"


def test_a_sweep_resumes_until_the_code_or_what_it_imports_changes(tmp_path):
    space, store = write(tmp_path), tmp_path / "r.sqlite"
    first = autotune.sweep_space(space, store)
    assert set(statuses(first).values()) == {"ok"} and len(statuses(first)) == 6
    assert "torch" not in first.run.fingerprint
    (tmp_path / "scale.py").write_text("SCALE = 2  # A comment changes nothing.\n")
    assert autotune.sweep_space(space, store).samples.equals(first.samples)
    (tmp_path / "scale.py").write_text("SCALE = 3\n")
    again = autotune.sweep_space(space, store)
    assert not {e.source_hash for e in again.run.variants} & {e.source_hash for e in first.run.variants}
    assert statuses(again) == statuses(first)


@pytest.mark.parametrize(
    ("trusted", "message"),
    [
        ("drops_the_tail", "drops_the_tail is trusted, and no other variant agrees with it"),
        ("crashes", "running crashes failed: killed by signal 6"),
        ("hole", "Did you mean 'whole'"),
    ],
)
def test_a_trusted_variant_that_does_not_deserve_it_ends_the_sweep(cli, tmp_path, trusted, message):
    space = write(tmp_path, more=f'[[variants]]\nname = "{trusted}"\n' * (trusted != "hole"))
    space.write_text(space.read_text().replace('trusted = "whole"', f'trusted = "{trusted}"'))
    done = cli("sweep", space, "--out", tmp_path / "r.sqlite", "--set", "n=1000")
    assert done.status == 2 and message in " ".join(done.err.split())


def test_wrong_variants_that_agree_or_write_far_cost_only_their_own_cells(tmp_path):
    space = write(tmp_path)
    autotune.sweep_space(space, tmp_path / "r.sqlite")
    wrong = {"first": "drops_the_tail", "second": "drops_the_tail", "third": "overruns_far"}
    write(tmp_path, more="".join(f'[[variants]]\nname="{k}"\nparams.call="{v}"\n' for k, v in wrong.items()))
    options = autotune.SweepOptions(values={"n": [1000]})
    found = statuses(autotune.sweep_space(space, tmp_path / "r.sqlite", options))
    assert {cell for cell, status in found.items() if status != "ok"} == {(name, 1000) for name in wrong}


def test_the_attention_example_checks_pytorch_and_our_kernels_against_the_formula(torch, tmp_path):
    values = {"head": [64], "queries": [1, 24], "keys": [24], "group": [2], "kv_heads": [2]}
    space = EXAMPLES / "attention-backends" / "backends.toml"
    results = autotune.sweep_space(
        space, tmp_path / "r.sqlite", autotune.SweepOptions(device="cpu", values=values)
    )
    assert set(results.samples.status) == {"ok"}
    assert set(results.samples.variant) == {"flash", "math", "ours"}
