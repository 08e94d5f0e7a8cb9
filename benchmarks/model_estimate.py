"""Set the estimate of tokens/s beside what llama-bench measures, for two builds of llama.cpp on the CPU.

    python benchmarks/model_estimate.py BEFORE_BUILD AFTER_BUILD [--type Q4_0] [--width 1024]

The estimate sees only llama-bench's rates for BEFORE, and both builds' times for single matrices. The model
is a llama with random weights. It has batches of at most 16, since llama.cpp gives larger ones to BLAS.
"""

import argparse
import statistics
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import gguf
import numpy as np

import autotune
from autotune.markdown import markdown_table
from autotune.results.importers import llama_bench
from autotune.source.timings import Timings
from autotune.space.loading import load_space
from autotune.whole_model import WholeModel

BATCHES = (1, 4, 16)


def write_model(path: Path, type_name: str, width: int, blocks: int = 4) -> None:
    hidden, vocabulary, random = 3 * width, 4 * width, np.random.default_rng(0)
    kind, writer = gguf.GGMLQuantizationType[type_name], gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{type_name}"])
    writer.add_context_length(512)
    writer.add_embedding_length(width)
    writer.add_block_count(blocks)
    writer.add_feed_forward_length(hidden)
    writer.add_vocab_size(vocabulary)
    writer.add_head_count(width // 64)
    writer.add_layer_norm_rms_eps(1e-5)
    norms, shapes = ["output_norm"], {"token_embd": (vocabulary, width)}
    for block in (f"blk.{each}" for each in range(blocks)):
        norms += [f"{block}.attn_norm", f"{block}.ffn_norm"]
        shapes |= {f"{block}.attn_{each}": (width, width) for each in ("q", "k", "v", "output")}
        shapes |= {f"{block}.ffn_{each}": (hidden, width) for each in ("gate", "up")}
        shapes[f"{block}.ffn_down"] = (width, hidden)
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name, shape in shapes.items():
        values = random.normal(0, 0.05, shape).astype(np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def bench(build: Path, model: Path) -> str:
    prompts = ",".join(map(str, BATCHES[1:]))
    command = [
        build / "bin" / "llama-bench",
        "-m",
        model,
        "-p",
        prompts,
        "-n",
        "16",
        "-t",
        "1",
        "-o",
        "jsonl",
    ]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    parser.add_argument("--type", default="Q4_0", help="a type that the gguf package can quantise to")
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3, help="runs of llama-bench for each build, in turns")
    given = parser.parse_args()
    builds = {"before": given.before, "after": given.after}

    with tempfile.TemporaryDirectory() as scratch:
        model, baseline, space = (Path(scratch, each) for each in ("m.gguf", "before.jsonl", "s.toml"))
        write_model(model, given.type, given.width)
        outputs = [(name, bench(each, model)) for _ in range(given.rounds) for name, each in builds.items()]
        baseline.write_text("".join(text for name, text in outputs if name == "before"))
        products = load_space("ggml-products").path.read_text()
        space.write_text(products.replace("[runner]", "[runner]\nthreads = 1"))
        options = autotune.SweepOptions(device="cpu", model=model, builds=builds, values={"n": BATCHES})
        results = autotune.sweep_space(space, Path(scratch, "r.sqlite"), options)
        problems = list(results.samples.groupby(list(results.run.axes)).groups)
        pairs = {e.problem: (e.before, e.after) for e in Timings(results).speedups(problems, *builds)}
        estimates = WholeModel(load_space(space), model, (), baseline).times(pairs).estimates

    rates = defaultdict(list)
    for row in (row for name, text in outputs if name == "after" for row in llama_bench.parse(text)):
        rates[row.test] += row.tokens_per_s
    rows = []
    for each in estimates:
        after = statistics.median(rates[each.test])
        figures = (f"{rate:.1f}" for rate in (each.measured_per_s, each.estimated_per_s, after))
        rows.append([each.test, *figures, f"{each.estimated_per_s / after - 1:+.1%}", f"{each.share:.0%}"])
    titles = ["Test", "Before (t/s)", "After, estimated", "After, measured", "Error", "Matrices' share"]
    print(markdown_table(titles, rows))


if __name__ == "__main__":
    main()
