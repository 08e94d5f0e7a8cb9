import json

import pytest

from autotune.errors import AutotuneError
from autotune.runners.command.options import TimeSource
from autotune.runners.command.placeholders import fill
from autotune.runners.command.readings import time_us

TOOK = {"pattern": r"took (\S+)", "unit": "ms"}
BACKEND_OPS = """Backend 1/2: CUDA0
  Device description: NVIDIA H100 80GB HBM3
  MUL_MAT(type_a=q4_0,type_b=f32,m=4096,n=1,k=14336,bs=[1,1],nr=[1,1],per=[0,1,2,3]):  \
 8520 runs -    21.50 us/run - 117.44 MFLOP/run -   5.46 TFLOPS
"""
TRACE = """"Kind","Kernel_Name","Start_Timestamp","End_Timestamp"
"KERNEL_DISPATCH","fill(float*)",1000,9000
"KERNEL_DISPATCH","quantize(float*, int)",10000,12000
"KERNEL_DISPATCH","mul_mat_q<4>(int)",13000,18500
"""


@pytest.mark.parametrize(
    ("source", "out", "expected_us"),
    [
        (TOOK, "start\r\ntook \x1b[1m1.5\x1b[0m\r\n", 1500),
        ({**TOOK, "take": "last"}, "took 9\ntook 2e-1", 200),
        ({**TOOK, "unit": "per_s"}, "took 250", 4000),
        (
            {"json_path": "runs.1.ns", "unit": "ns"},
            '[info] go\n{\n"runs": [\n{"ns": 1}, {"ns": 700}]}\nbye',
            0.7,
        ),
        ({"json_path": "$.a[0]", "unit": "s"}, json.dumps({"a": ["0.25"]}), 250_000),
        ({"json_path": "t", "unit": "us", "take": "median"}, '{"t": [5, 1]}\n{"u": 0}\n{"t": 2}', 2),
        ({"format": "test-backend-ops"}, BACKEND_OPS, 21.5),
        (
            {"format": "llama-bench"},
            "| model | test | t/s |\n|---|---|---|\n| llama 1B Q4_0 | pp8 | 50.0 ± 1 |",
            20_000,
        ),
    ],
)
def test_a_time_is_read_in_microseconds(tmp_path, source, out, expected_us):
    assert time_us(TimeSource(**source), out, "", tmp_path) == pytest.approx(expected_us)


def test_a_trace_gives_the_sum_of_the_kernels_that_match(tmp_path):
    source = TimeSource(format="rocprofv3", kernel="quantize|mul_mat")
    with pytest.raises(AutotuneError, match="wrote no"):
        time_us(source, "", "", tmp_path)
    (tmp_path / "host").mkdir()
    (tmp_path / "host" / "41_kernel_trace.csv").write_text(TRACE)
    assert time_us(source, "", "", tmp_path) == 7.5


@pytest.mark.parametrize(
    ("out", "words"),
    [
        ("done", "no time at"),
        ("took 1\ntook 2", "2 times"),
        ("took 1,5", "'1,5' is not a number"),
        *((f"took {each}", "gave a time of") for each in ("0", "-1", "nan", "inf")),
    ],
)
def test_a_doubtful_time_is_never_guessed(tmp_path, out, words):
    with pytest.raises(AutotuneError, match=words):
        time_us(TimeSource(**TOOK), out, "", tmp_path)


def test_broken_json_is_called_that(tmp_path):
    with pytest.raises(AutotuneError, match="no valid JSON"):
        time_us(TimeSource(json_path="t", unit="s"), '{"t": 1,}', "", tmp_path)


def test_placeholders_are_filled_once_and_other_braces_stay():
    assert fill('{a} {{a}} {"b": {"c": {on}}}', {"a": "{on}", "on": True}) == '{on} {a} {"b": {"c": 1}}'
