"""The choice among attention backends, tuned and then scored on other shapes beside each backend alone.

    python benchmarks/attention_backends.py OUT

The score does not use the runner. Each backend is captured in a graph over distinct copies of the inputs, and
the graphs are timed in interleaved rounds with PyTorch's events, after reading twice the L2 cache.
"""

import itertools
import runpy
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from dispatch import median_times

import autotune
from autotune.space.catalogue import arch_facts
from autotune.space.conditions import Conditions
from autotune.space.loading import load_space

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "attention-backends"
# Head size, group and KV heads of Qwen2.5 0.5B, gpt-oss, Llama 3.2 3B, Qwen2.5 7B, Llama 2 13B, Gemma 2 9B.
MODELS = [(64, 7, 2), (64, 8, 8), (128, 3, 8), (128, 7, 4), (128, 1, 40), (256, 2, 8)]
# Batch, queries and keys.
CALLS = [(1, 1, 700), (1, 1, 12000), (6, 1, 3000), (1, 200, 200), (2, 640, 640), (1, 3000, 3000)]
UNSWEPT = [
    (head, queries, keys, group, batch * kv_heads)
    for (head, group, kv_heads), (batch, queries, keys) in itertools.product(MODELS, CALLS)
]
LAUNCHES = 4


def graph_of(call, copies):
    call(*copies[0])
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for each in copies:
        call(*each)
    graph.capture_end()
    graph.replay()
    return graph


def main(out):
    start = time.monotonic()
    tuning = autotune.tune(
        EXAMPLE / "backends.toml", out, autotune.SweepOptions(budget="60s"), format="python"
    )
    print(
        f"Tuned in {time.monotonic() - start:.0f} s on {tuning.results.run.fingerprint['device']}.",
        flush=True,
    )
    select, arch = runpy.run_path(tuning.export_path)["select"], tuning.results.run.arch
    space, module = load_space(EXAMPLE / "backends.toml"), runpy.run_path(EXAMPLE / "backends.py")
    conditions = Conditions(space, arch_facts(arch), {})
    torch.cuda.set_stream(torch.cuda.Stream())
    flush, rows = torch.ones(torch.cuda.get_device_properties(0).L2_cache_size // 2, device="cuda"), []
    for row in UNSWEPT:
        copies, graphs = [module["arguments"](*row, "cuda") for _ in range(LAUNCHES)], {}
        for variant in (each for each in space.variants if conditions.admits(each, row)):
            params = dict(variant.params)
            graphs[variant.name] = graph_of(partial(module[params.pop("call", "ours")], **params), copies)
        times = {name: 1000 * ms / LAUNCHES for name, ms in median_times(graphs, flush).items()}
        rows.append(space.problem(row) | times | {"the export": times[select(arch, *row)]})
        pd.DataFrame(rows).round(2).to_csv(out / "unswept.csv", index=False)
    times = pd.DataFrame(rows).set_index(space.axis_names)
    for name, each in times.div(times.min(axis=1), axis=0).items():
        print(
            f"{name}: {np.exp(np.log(each).mean()):.4f} times the fastest, {each.max():.2f} at worst, and "
            f"the fastest on {(each == 1).sum()} of its {each.count()} shapes"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
