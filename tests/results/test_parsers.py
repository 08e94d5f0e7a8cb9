import json

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune.errors import AutotuneError
from autotune.results.ggml_types import main_type, split_description, tensor_type
from autotune.results.importers import backend_ops, llama_bench, rocprof
from tests.results.reports import COMPARISON, CONSOLE, LOG, MARKDOWN, TRACE, jsonl, quoted_csv, records, sql

FORMS = {
    "markdown": MARKDOWN,
    "pasted": "".join(
        "\t".join(line.split("|")[1:-1]) + "\n"
        for line in MARKDOWN.splitlines()
        if "|" in line and "---" not in line
    ),
    "csv": quoted_csv(records()),
    "json": json.dumps(records(), indent=2),
    "json on one line": json.dumps(records()),
    "json of a run that crashed": json.dumps(records() * 2, indent=2)[:-400],
    "jsonl": jsonl(records()),
    "sql": sql(records()),
}


@pytest.mark.parametrize("log", ["", LOG])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_llama_bench_gives_the_same_tests(form, log):
    rows = llama_bench.parse(log + FORMS[form])
    assert [
        (row.model, row.type, row.test, row.n, row.depth, row.times_us, row.settings) for row in rows
    ] == [
        ("llama 8b Q4_K_M", "q4_K", "pp512", 64, 0, (800.0,), {"flash_attn": "1"}),
        ("llama 8b Q4_K_M", "q4_K", "tg128", 1, 1024, (12500.0,), {"flash_attn": "1"}),
    ]


def test_repetitions_are_kept():
    assert llama_bench.parse(jsonl(records(samples_ts=[10, 20.5])))[0].tokens_per_s == (10, 20.5)


@pytest.mark.parametrize(
    ("changes", "n"),
    [({"n_prompt": 32}, 32), ({"n_batch": 16}, 16), ({"n_ubatch": 2048}, 512), ({"n_gen": 8}, None)],
)
def test_the_batch_is_the_least_of_prompt_batch_and_microbatch(changes, n):
    assert llama_bench.parse(jsonl(records(**changes)[:1]))[0].n == n


@pytest.mark.parametrize(
    ("description", "expected"),
    [
        ("llama 8B Q4_K_M", "q4_K"),
        ("qwen3moe 30B.A3B Q4_K - Medium", "q4_K"),
        ("llama 8B Q5_K \u2013 Small", "q5_K"),
        ("llama 7B mostly Q4_0", "q4_0"),
        ("llama 7B all F32 (guessed)", "f32"),
        ("llama 8B IQ2_S - 2.5 bpw", "iq2_xs"),
        ("llama 8B IQ2_M - 2.7 bpw", "iq2_s"),
        ("llama 8B IQ3_XS - 3.3 bpw", "iq3_s"),
        ("llama 8B IQ3_S mix - 3.66 bpw", "iq3_s"),
        ("bitnet ?B TQ1_0 - 1.69 bpw ternary", "tq1_0"),
        ("gpt-oss 20B MXFP4 MoE", "mxfp4"),
    ],
)
def test_a_file_type_maps_to_its_main_tensor_type(description, expected):
    assert main_type(split_description(description)[1]) == expected


def test_every_type_that_gguf_knows_is_in_the_tables():
    files = [each.name.partition("_")[2] for each in gguf.LlamaFileType if each.name != "GUESSED"]
    assert {main_type(each).upper() for each in files} <= set(gguf.GGMLQuantizationType.__members__)
    assert all(map(tensor_type, gguf.GGMLQuantizationType.__members__))


def test_the_console_form_of_test_backend_ops_survives_colours_and_log_lines():
    rows = backend_ops.parse(CONSOLE)
    assert [(row.op, row.params.get("n"), row.time_us) for row in rows] == [
        ("MUL_MAT", "1", 12.5),
        ("MUL_MAT", "8", 40.0),
        ("MUL_MAT", "8", None),
        ("ADD", None, 2.0),
    ]
    assert (rows[0].params["bs"], rows[0].backend, rows[0].device) == ("[1,1]", "ROCm0", "Card")


def test_the_sql_form_of_test_backend_ops_gives_timed_cases_only():
    case = {
        "op_name": "MUL_MAT",
        "op_params": "m=64,bs=[1,1]",
        "test_mode": "perf",
        "supported": 1,
        "time_us": 12.5,
    }
    rows = backend_ops.parse(sql([case, {**case, "test_mode": "test", "time_us": 0}], "test_backend_ops"))
    assert [(row.params, row.time_us, row.device) for row in rows] == [({"m": "64", "bs": "[1,1]"}, 12.5, "")]


def test_a_trace_is_filtered_by_kernel_and_keeps_every_nanosecond():
    assert [each.time_us for each in rocprof.parse(TRACE, kernel="gemm")] == [1.0, 2.501]
    with pytest.raises(AutotuneError, match=r"no kernel matches 'gemv'. It has fill, void gemm"):
        rocprof.parse(TRACE, kernel="gemv")


@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_mangled_output_gives_rows_or_a_message(random):
    samples = [(llama_bench, each) for each in (*FORMS.values(), COMPARISON)] + [
        (backend_ops, CONSOLE),
        (rocprof, TRACE),
    ]
    parser, text = random.choice(samples)
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(text) + 1)
        text = (
            text[:start]
            + random.choice(["", *"\n|,\"'-0{", "9" * 30])
            + text[start + random.choice([0, 1, 5, 80]) :]
        )
    try:
        assert parser.parse(text, "out.txt")
    except AutotuneError as error:
        assert str(error).startswith("out.txt: ")
