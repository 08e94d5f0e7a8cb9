"""Seeded properties of the importers: the layout of a file never changes what is read from it."""

import json
import math

from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import AutotuneError, import_files, load_results
from autotune.results.importers import backend_ops, llama_bench
from tests.results.reports import LOG, jsonl, quoted_csv, records, sql

RANDOMS = st.randoms(use_true_random=True)


def timings(random):
    """Microseconds by type, n and variant."""
    sizes = random.sample(range(1, 5000), random.randint(2, 5))
    return {
        (type_, n, variant): float(f"{10 ** random.uniform(-1, 5):.5g}")
        for type_ in ("q4_0", "f16")
        for n in sizes
        for variant in ("mmq", "blas")
    }


def as_csv(random, times):
    """Tidy or wide, in any unit, order of rows and columns, delimiter and line ending."""
    unit, scale = random.choice([("us", 1), ("ms", 1e-3), ("ns", 1e3)])
    if random.random() < 0.5:
        header = ["type", "n", "variant", f"time_{unit}"]
        rows = [[*cell, time * scale] for cell, time in times.items()]
    else:
        header = ["type", "n", f"mmq_{unit}", f"blas_{unit}"]
        problems = dict.fromkeys(cell[:2] for cell in times)
        rows = [[*each, *(times[*each, name] * scale for name in ("mmq", "blas"))] for each in problems]
    random.shuffle(rows)
    order, delimiter = random.sample(range(4), 4), random.choice([",", ";", "\t", ", "])
    lines = [delimiter.join(str(row[at]) for at in order) for row in (header, *rows)]
    return random.choice(["", "\ufeff"]) + random.choice(["\n", "\r\n"]).join(lines)


def imported(folder, text):
    (folder / "r.csv").write_bytes(text.encode())
    import_files([folder / "r.csv"], folder / "r.sqlite", arch="sm_90")
    [results] = load_results(folder / "r.sqlite")
    return results.samples


@settings(max_examples=25)
@given(RANDOMS)
def test_every_layout_of_a_csv_gives_its_timings(tmp_path_factory, random):
    times = timings(random)
    samples = imported(tmp_path_factory.mktemp("csv"), as_csv(random, times))
    found = samples.set_index(["type", "n", "variant"])["time"]
    assert sorted(found.index) == sorted(times)
    assert all(math.isclose(found[cell], time) for cell, time in times.items())


@settings(max_examples=40)
@given(RANDOMS)
def test_a_mangled_csv_gives_timings_or_a_message_and_no_store(tmp_path_factory, random):
    text, folder = as_csv(random, timings(random)), tmp_path_factory.mktemp("mangled")
    for _ in range(random.randint(1, 3)):
        start, inserted = random.randrange(len(text)), random.choice(["", *'\n\r\0|,;"-.e', "9" * 30, "inf"])
        text = text[:start] + inserted + text[start + random.choice([0, 1, 5, 80]) :] or "x"
    try:
        assert len(imported(folder, text))
    except AutotuneError as error:
        assert "r.csv" in str(error)
        assert not (folder / "r.sqlite").exists()


@settings(max_examples=30)
@given(RANDOMS)
def test_every_form_of_llama_bench_gives_the_rates_that_it_holds(random):
    tests = [
        (random.randint(1, 4096), 2 ** random.randint(0, 11), random.uniform(0.1, 1e5)) for _ in range(4)
    ]
    rows = [records(n_prompt=prompt, n_ubatch=batch, avg_ts=rate)[0] for prompt, batch, rate in tests]
    text = random.choice(["", LOG]) + random.choice([json.dumps, jsonl, quoted_csv, sql])(rows)
    for row, (prompt, batch, rate) in zip(llama_bench.parse(text), tests, strict=True):
        assert row.n == min(prompt, batch)
        assert math.isclose(row.times_us[0], 1e6 / rate)


@settings(max_examples=30)
@given(RANDOMS)
def test_test_backend_ops_gives_its_times_whatever_interrupts_a_line(random):
    times = [round(random.uniform(0.01, 1e6), 2) for _ in range(4)]
    noise = ["", "\x1b[0m", "ggml_backend_cuda_graph_compute: warmup complete\n"]
    text = "".join(
        f"  MUL_MAT(type_a=q4_0,type_b=f32,m=64,n={n},k=256,bs=[1,1]): {random.choice(noise)}"
        f"{random.randint(1, 10**6):8} runs - {time:8.2f} us/run - 2 GFLOPS\n"
        for n, time in enumerate(times, 1)
    )
    assert [row.time_us for row in backend_ops.parse(text)] == times
