"""Time a table's lookup in C and in Python: python benchmarks/lookup.py T.json

The problems are random within the measured ranges, in two orders. "Layers" is how a runtime asks: a pass
goes 32 times through 8 problems, and each pass has new ones. In "random" none repeats, which is the worst
case for a branch predictor. The table is timed as it is, and with the incumbent first in every leaf. The
incumbent's rule alone is the peer.
"""

import argparse
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from autotune.export import export
from autotune.export.c.names import name_everything
from autotune.export.request import Request
from autotune.table import INCUMBENT, Axis, Leaf, Lookup, Node, Table, load_table

PROBLEMS = 65536
ROUNDS = 15
LAYERS, PROBLEMS_A_LAYER = 32, 8
C_TARGET_NS, PYTHON_TARGET_NS = 20, 2000

PROGRAM = """
#include <stdio.h>
#include <time.h>
static struct {{ {fields} }} problems[{count}];
static volatile int arch = {arch}, chosen;
int main(void) {{
    for (int i = 0; i < {count}; i++) {{
        double value;
        {reads}
    }}
    for (int round = 0; round < {rounds}; round++) {{
        struct timespec start, end;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
        for (int i = 0; i < {count}; i++) chosen = bench_select(arch, {arguments}NULL);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
        printf("%f\\n", ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / {count});
    }}
}}
"""


def draw(axis: Axis, generator: random.Random) -> int | float | str:
    if axis.kind == "category":
        return generator.choice(axis.values or ("",))
    low, high = 1 if axis.low is None else axis.low, 65536 if axis.high is None else axis.high
    value = low + math.expm1(generator.uniform(0, math.log1p(max(high - low, 0))))
    return round(value) if axis.kind == "int" else value


def incumbent_first(node: Node) -> Node:
    if isinstance(node, Leaf):
        return Leaf((INCUMBENT, *node.ranking))
    return replace(node, yes=incumbent_first(node.yes), no=incumbent_first(node.no))


def c_ns(table: Table, rows: list[tuple]) -> float:
    names = name_everything(Request((table,), {"name": "bench"}))
    codes = {
        axis: {v: i for i, v in enumerate(names.members(f"enum {enum}"))}
        for axis, enum in names.enums.items()
    }
    slots = range(len(table.axes))
    types = {"int": "int64_t", "float": "double", "category": "int"}
    source = export(table, "c", name="bench") + PROGRAM.format(
        fields=" ".join(f"{types[axis.kind]} a{slot};" for slot, axis in enumerate(table.axes)),
        reads=" ".join(
            f'if (scanf("%lf", &value) != 1) return 1; problems[i].a{slot} = value;' for slot in slots
        ),
        arguments="".join(f"problems[i].a{slot}, " for slot in slots),
        arch=names.constants["arch", table.arch],
        count=len(rows),
        rounds=ROUNDS,
    )
    numbers = (
        codes[axis.name].get(value, -1) if axis.name in codes else value
        for row in rows
        for axis, value in zip(table.axes, row, strict=True)
    )
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "lookup"
        subprocess.run(["cc", "-O2", "-x", "c", "-", "-o", program], input=source, text=True, check=True)
        ran = subprocess.run(
            [program], input=" ".join(map(str, numbers)), text=True, capture_output=True, check=True
        )
    return statistics.median(map(float, ran.stdout.split()))


def python_ns(table: Table, rows: list[tuple]) -> float:
    lookup, rounds = Lookup(table), []
    for _ in range(ROUNDS):
        start = time.thread_time_ns()
        for row in rows:
            lookup(*row)
        rounds.append((time.thread_time_ns() - start) / len(rows))
    return statistics.median(rounds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    table, generator = load_table(parser.parse_args().table), random.Random(0)
    rows = [tuple(draw(axis, generator) for axis in table.axes) for _ in range(PROBLEMS)]
    cases = {"table": table}
    if table.incumbent is not None:
        cases["incumbent in every leaf"] = replace(table, root=incumbent_first(table.root))
        cases["incumbent alone"] = replace(table, root=Leaf((INCUMBENT,)))
    print(f"{len(table.leaves())} leaves, {PROBLEMS} problems, median of {ROUNDS} rounds")
    print(f"{'':32}{f'C (< {C_TARGET_NS})':>12}{f'Python (< {PYTHON_TARGET_NS})':>18}  ns a lookup")
    starts = range(0, PROBLEMS // LAYERS, PROBLEMS_A_LAYER)
    layers = [row for start in starts for row in rows[start : start + PROBLEMS_A_LAYER] * LAYERS]
    met = True
    for order, asked in (("layers", layers), ("random", rows)):
        for label, case in cases.items():
            in_c, in_python = c_ns(case, asked), python_ns(case, asked)
            print(f"{order:8}{label:24}{in_c:12.1f}{in_python:18.0f}")
            met &= in_c < C_TARGET_NS and in_python < PYTHON_TARGET_NS
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
