"""Made-up output in the layouts of llama.cpp's tools."""

import json

MODEL = "llama 8B Q4_K - Medium"
# Two tests of one build: pp512 at a microbatch of 64, and tg128 at a depth of 1024.
TESTS = [
    {"n_prompt": 512, "n_gen": 0, "n_depth": 0, "avg_ts": 1250.0},
    {"n_prompt": 0, "n_gen": 128, "n_depth": 1024, "avg_ts": 80.0},
]
LOG = "ggml_cuda_init: found 1 ROCm devices:\n  Device 0: Card, gfx1100 (0x1100), VMM: no, Wave Size: 32\n"


def records(**changes):
    shared = {"build_commit": "abc1234", "gpu_info": "Card", "backends": "ROCm", "model_type": MODEL}
    return [{**shared, "n_batch": 2048, "n_ubatch": 64, "flash_attn": 1, **each, **changes} for each in TESTS]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def sql(rows, table="llama_bench"):
    create = (
        f"CREATE TABLE IF NOT EXISTS {table} (\n"
        + ",\n".join(f"  {name} TEXT" for name in rows[0])
        + "\n);\n\n"
    )
    return create + "".join(
        f"INSERT INTO {table} ({', '.join(row)}) VALUES "
        f"({', '.join(repr(str(each)) for each in row.values())});\n"
        for row in rows
    )


def quoted_csv(rows):
    return (
        ",".join(rows[0])
        + "\n"
        + "".join(",".join(f'"{each}"' for each in row.values()) + "\n" for row in rows)
    )


MARKDOWN = f"""\
| model                  |     size | backend | n_ubatch | fa |          test |            t/s |
| ---------------------- | -------: | ------- | -------: | -: | ------------: | -------------: |
| {MODEL} | 4.58 GiB | ROCm    |       64 |  1 |         pp512 | 1250.00 ± 3.10 |
rocBLAS warning: no tuned solution
| {MODEL} | 4.58 GiB | ROCm    |       64 |  1 | tg128 @ d1024 |   80.00 ± 0.05 |

build: abc1234 (6000)
"""
COMPARISON = """\
| Model           |   Microbatch size | Test        |   t/s master |   t/s my-branch |   Speedup |
|:----------------|------------------:|:------------|-------------:|----------------:|----------:|
| llama 8B Q4_K_M |                64 | pp512       |      1000.00 |         1250.00 |      1.25 |
| llama 8B Q4_K_M |                64 | tg128@d1024 |       100.00 |           80.00 |      0.80 |
"""
CONSOLE = f"""\
{LOG}Backend 1/2: ROCm0
  Device description: Card
  MUL_MAT(type_a=q4_0,type_b=f32,m=64,n=1,k=256,bs=[1,1]): 100 runs - 12.50 us/run - \x1b[1;34m2 GFLOPS\x1b[0m
  MUL_MAT(type_a=q4_0,type_b=f32,m=64,n=8,k=256,bs=[1,1]): ggml_backend_cuda_graph_compute: warmup complete
     50 runs -  40.00 us/run -  8.00 MFLOP/run - 5.00 GFLOPS
  MUL_MAT(type_a=bf16,type_b=f32,m=64,n=8,k=256,bs=[1,1]): \x1b[1;33mnot supported\x1b[0m
  ADD(type=f32,ne=[64,1,1,1]):    10 runs -   2.00 us/run -  48 kB/run - 20.00 GB/s
  Backend ROCm0: OK
Backend 2/2: CPU
  Skipping CPU backend
"""
TRACE = """\
"Kind","Kernel_Name","Start_Timestamp","End_Timestamp"
"KERNEL_DISPATCH","void gemm<float>(float*, int)",9819330200300001,9819330200302502
"KERNEL_DISPATCH","fill",9819330200200000,9819330200200500
"KERNEL_DISPATCH","void gemm<float>(float*, int)",9819330200100000,9819330200101000
"""


def bench_table(rate, model="llama 7B Q4_0", build=""):
    header = "| model | test | t/s |\n| --- | ---: | ---: |\n"
    return f"{header}| {model} | pp512 | {rate:.2f} ± 0.50 |\n\n" + f"build: {build} (1)\n\n" * bool(build)
