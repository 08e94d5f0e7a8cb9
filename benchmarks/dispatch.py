"""The dispatched callable beside every variant, on shapes that were not swept.

    python benchmarks/dispatch.py TABLE.json

The timing is independent of the tuner's: PyTorch captures calls of the `Dispatcher` over distinct copies of
the weights in a graph, and times it with its own events after reading twice the L2 cache.
"""

import argparse
import itertools
import random

import numpy as np
import torch
from operands import device_operands

from autotune import Lookup, load_table
from autotune.expr import evaluate, fold
from autotune.runtime import Dispatcher

# Layers of Llama 3.2 3B, Qwen2.5 1.5B, Gemma 2 9B and Llama 2 7B, as (m, k).
SHAPES = [(3072, 3072), (1024, 3072), (3072, 8192), (8960, 1536), (3584, 14336), (11008, 4096)]
BATCHES = [1, 2, 5, 8, 14, 20, 40, 80, 160, 400, 1500]
ROUNDS = 5


def graph_of(dispatch, copies, x, y, **arguments):
    dispatch(copies[0], x, out=y, **arguments)
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for w in copies:
        dispatch(w, x, out=y, **arguments)
    graph.capture_end()
    graph.replay()
    return graph


def median_times(graphs, flush):
    times = {name: [] for name in graphs}
    for _ in range(ROUNDS):
        for name in random.sample(list(graphs), len(graphs)):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            flush.max()
            start.record()
            graphs[name].replay()
            stop.record()
            stop.synchronize()
            times[name].append(start.elapsed_time(stop))
    return {name: np.median(samples) for name, samples in times.items()}


def summary(label, ratios):
    geomean = np.exp(np.mean(np.log(ratios)))
    print(f"{label} over the fastest variant: geometric mean {geomean:.4f}, worst {max(ratios):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--types", nargs="+", help="default: all of the table's")
    options = parser.parse_args()
    table = load_table(options.table)
    types = options.types or next(axis.values for axis in table.axes if axis.name == "type")
    known, lookup = {**table.facts, **table.features}, Lookup(table)
    stream = torch.cuda.Stream()
    dispatched, incumbent, outside = [], [], 0
    with torch.cuda.stream(stream), Dispatcher(table, stream=stream.cuda_stream) as dispatch:
        flush = torch.zeros(torch.cuda.get_device_properties(0).L2_cache_size // 2, device="cuda")
        for type_name, (m, k), n in itertools.product(types, SHAPES, BATCHES):
            problem = {"type": type_name, "m": m, "k": k, "n": n}
            w, x, y = device_operands(type_name, m, k, n)
            copies = [w.clone() for _ in range(8 if n < 100 else 2)]
            names = [each.name for each in table.variants if evaluate(fold(each.requires, known), problem)]
            graphs = {
                name: graph_of(dispatch, copies, x, y, type=type_name, variant=name)
                for name in [None, *names]
            }
            times = median_times(graphs, flush)
            fastest = min(times[name] for name in names)
            dispatched.append(times[None] / fastest)
            incumbent.append(times[evaluate(fold(table.incumbent, known), problem)] / fastest)
            outside += bool(lookup.explain(problem).unmeasured)
    print(f"{torch.cuda.get_device_name()}: {len(dispatched)} problems, {outside} outside the measured range")
    summary("dispatched (target: at most 1.02)", dispatched)
    summary("incumbent", incumbent)


if __name__ == "__main__":
    main()
