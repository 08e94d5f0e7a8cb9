"""A family whose variants misbehave in each way that a kernel can."""

import pytest

KERNEL = r"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#define IS(name) !__builtin_strcmp(FAULT, #name)
#ifdef BROKEN
this is not C
#endif
void twice(float *x, float *y, int n) {
    static int calls;
    if (IS(segfault)) *(volatile int *)0 = 1;
    if (IS(abort)) { fputs("last words", stderr); abort(); }
    if (IS(hang)) for (;;) sleep(1);
    if (IS(late_crash) && ++calls > 1) abort();
    if (IS(once) && calls++) return;
    if (IS(slow)) usleep(20000);
    for (int i = 0; i < n - IS(lazy); i++) y[i] = (IS(wrong) ? 2.1f : 2) * x[i];
    if (IS(one_off)) y[n / 2] += 1;
    if (IS(overrun)) y[n] = 0;
    if (IS(vandal)) for (int i = 0; i < n; i++) x[i] = y[i] = 1;
}
"""

FAMILY = """
from pathlib import Path
import numpy as np
from autotune.family import Array, Kernel, Launch, Plan

TOLERANCE = 5e-4

def arrays(problem):
    return {"x": Array((problem["n"],), "float32"), "y": Array((problem["n"],), "float32", "output")}

def inputs(problem):
    return {"x": np.random.default_rng(0).standard_normal(problem["n"], np.float32)}

def reference(problem, given):
    return {"y": 2 * given["x"].astype(float)}

def plan(problem, params, target):
    fault = params["fault"]
    defines = {"FAULT": f'"{fault}"'} | ({"BROKEN": 1} if fault == "syntax" else {})
    entry = "absent" if fault == "no_entry" else "twice"
    kernel = Kernel(Path(__file__).with_name("twice.c"), entry, defines)
    return Plan([Launch(kernel, ["x", "y", problem["n"]])], {"huge": 1 << 50} if fault == "greedy" else {})
"""


@pytest.fixture
def make_space(tmp_path):
    (tmp_path / "twice.c").write_text(KERNEL)
    (tmp_path / "family.py").write_text(FAMILY)

    def make(faults, sizes=(4000,), timing="limit_s = 20"):
        variants = "".join(f'[[variants]]\nname = "{each}"\nparams.fault = "{each}"\n' for each in faults)
        path = tmp_path / "twice.toml"
        path.write_text(
            f'runner.family = "family.py"\naxes.n = {{ kind = "int", values = {list(sizes)} }}\n'
            f"[timing]\n{timing}\n{variants}"
        )
        return path

    return make
