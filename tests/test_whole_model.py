"""`--model` and `--baseline`. The command prints a formula that stands for a time."""

import json

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Quant

from autotune import FitOptions, Lookup, SweepOptions, tune
from autotune.errors import AutotuneError
from autotune.space.catalogue import arch_facts
from autotune.space.loading import load_space
from autotune.space.workload import chosen_workload

# `new` halves the time of the large matrix, and takes three times as long on the small one.
SPACE = r"""
group_by = ["m", "k"]
incumbent = "old"
variants = [{ name = "old", params = { slow = 0 } }, { name = "new", params = { slow = 1 } }]
axes.type = { kind = "category", values = ["q8_0"] }
axes.m = { kind = "int", values = [1] }
axes.k = { kind = "int", values = [1] }
axes.n = { kind = "int", values = [1, 4] }

[runner]
kind = "command"
arch = "gfx908"
command = ["sh", "-c", "echo took $(({m} * (1 + {n}) * ({slow} ? ({m} > 100 ? 1 : 6) : 2))) us"]
time = { pattern = 'took (\S+) us', unit = "us" }
"""
DENSE = {"blk.0.ffn_up": (1000, 32), "blk.1.ffn_up": (1000, 32), "output": (10, 32)}
DENSE |= {f"blk.{block}.attn_{each}": (10, 32) for block in (0, 1) for each in "kv"}


def write(path, shapes, **settings):
    writer = gguf.GGUFWriter(path, "any")
    for key, value in settings.items():
        (writer.add_array if isinstance(value, list) else writer.add_uint32)(f"any.{key}", value)
    for name, shape in shapes.items():
        sizes = gguf.quant_shape_to_byte_shape(shape, Quant.Q8_0)
        writer.add_tensor_info(f"{name}.weight", sizes, np.uint8, 0, raw_dtype=Quant.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    return path


def baseline(path, *tests, model="llama 1B Q8_0"):
    rows = "".join(f"| {model} | {test} | {rate} ± 0.1 |\n" for test, rate in tests)
    with path.open("a", encoding="utf-8") as file:
        file.write(f"| model | test | t/s |\n|---|---|---|\n{rows}\n")
    return path


@pytest.fixture
def space(tmp_path):
    (tmp_path / "s.toml").write_text(SPACE)
    return tmp_path / "s.toml"


def test_problems_count_by_their_time(space, tmp_path):
    sweep = SweepOptions(model=write(tmp_path / "m.gguf", DENSE))
    by_time = tune(space, tmp_path, sweep, FitOptions(max_leaves=1), guarded=False)
    by_count = tune(space, tmp_path, sweep, FitOptions(max_leaves=1, weigh="count"), guarded=False)
    assert [Lookup(each.fit.table)("q8_0", 10, 32, 1) for each in (by_time, by_count)] == ["new", "old"]


def test_the_layers_times_a_token_and_the_estimate(space, tmp_path, cli):
    rates = baseline(tmp_path / "bench.md", ("tg128", 50), ("pp4", 100), ("pp64", 900))
    arguments = ["tune", space, "--model", write(tmp_path / "m.gguf", DENSE), "--baseline", rates]
    arguments += ["--out", tmp_path, "--guard=off", "--max-leaves=1"]
    model = json.loads(cli(*arguments, "--json").out)["model"]
    # A prompt sends only its last token through the output matrix.
    assert [(each["case"]["n"], each["before_ms"], each["after_ms"]) for each in model["times"]] == [
        (1, pytest.approx(8 + 0.2), pytest.approx(4 + 0.6)),
        (4, pytest.approx((20 + 0.4 + 0.04) / 4), pytest.approx((10 + 1.2 + 0.12) / 4)),
    ]
    estimates = {each["test"]: each["estimated_per_s"] for each in model["estimates"]}
    assert estimates == pytest.approx({"tg128": 1000 / (20 - 3.6), "pp4": 1000 / (10 - 2.28)})
    text = cli(*arguments).out
    assert "not a measurement" in text and "batches of 64 were not timed" in text


def test_a_baseline_shows_its_model_its_settings_and_a_share_that_cannot_be(space, tmp_path):
    rates = tmp_path / "bench.md"
    rows = "".join(f"| llama 1B Q8_0 | 99 | {fa} | tg128 | {rate} |\n" for fa, rate in enumerate((50, 500)))
    rates.write_text(f"| model | ngl | fa | test | t/s |\n|---|---|---|---|---|\n{rows}")
    sweep = SweepOptions(model=write(tmp_path / "m.gguf", DENSE))
    times = tune(space, tmp_path, sweep, FitOptions(max_leaves=1), baseline=rates).model_times
    assert [each.test for each in times.estimates] == ["tg128 flash_attn=0", "tg128 flash_attn=1"]
    assert "llama 1b Q8_0" in times.notes[0] and "over 100%" in times.notes[1]


def test_a_baseline_must_be_of_one_model_and_have_that_model(space, tmp_path):
    rates = baseline(tmp_path / "bench.md", ("tg128", 50))
    with pytest.raises(AutotuneError, match="--baseline needs --model"):
        tune(space, tmp_path, baseline=rates)
    baseline(rates, ("tg128", 9), model="llama 8B Q8_0")
    with pytest.raises(AutotuneError, match="several models"):
        tune(space, tmp_path, SweepOptions(model=write(tmp_path / "m.gguf", DENSE)), baseline=rates)
    assert not (tmp_path / "results").exists()


def problems(name, model, **values):
    return chosen_workload(load_space(name), arch_facts("gfx942"), model, values)


def test_a_model_gives_its_stacks_of_experts(tmp_path):
    stacks = {f"blk.{block}.ffn_up_exps": (16, 96, 64) for block in range(3)}
    model = write(tmp_path / "m.gguf", DENSE | stacks, expert_used_count=2)
    assert problems("ggml-expert-paths", model, n=[4]) == {("q8_0", 96, 64, 4, 16, 2): 3}
    with pytest.raises(AutotuneError, match="has no experts"):
        problems("ggml-experts", write(tmp_path / "dense.gguf", DENSE))


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ({"embedding_length": 512, "attention.head_count": 8}, {(64, 8, 8): 2}),
        (
            {"attention.key_length": 576, "attention.head_count": 16, "attention.head_count_kv": 1},
            {(576, 16, 1): 2},
        ),
        (
            {"embedding_length": 512, "attention.head_count": 4, "attention.head_count_kv": [1, 2]},
            {(128, 4, 1): 1, (128, 4, 2): 1},
        ),
    ],
)
def test_a_model_gives_its_heads(tmp_path, settings, found):
    model = write(tmp_path / "m.gguf", {f"blk.{each}.attn_output": (32, 32) for each in (0, 1)}, **settings)
    workload = problems("ggml-attention-paths", model, n=[1], kv=[512], type=["f16"])
    assert {problem[1:4]: count for problem, count in workload.items()} == found
