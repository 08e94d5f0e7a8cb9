import csv
import io
import os
from pathlib import Path

import gguf
import numpy as np
import pytest


def installation(variable):
    if not (prefix := os.environ.get(variable)):
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse(f"{variable} is not set: source .ci/install-ggml")
    return Path(prefix)


@pytest.fixture(scope="session")
def llama_cpp():
    """An installation of llama.cpp with the CPU and BLAS backends."""
    return installation("LLAMA_CPP_PREFIX")


@pytest.fixture(scope="session")
def earlier_llama_cpp():
    return installation("EARLIER_LLAMA_CPP_PREFIX")


@pytest.fixture
def stored(cli):
    """The rows of a store, as `autotune results --csv` prints them."""
    return lambda store: list(csv.DictReader(io.StringIO(cli("results", store, "--csv").out)))


@pytest.fixture
def write_model():
    """Writes a llama of one block that llama-bench can run."""

    def write(path, type_name):
        width, hidden, vocabulary, random = 128, 256, 64, np.random.default_rng(0)
        kind, writer = gguf.GGMLQuantizationType[type_name], gguf.GGUFWriter(path, "llama")
        writer.add_tokenizer_model("none")
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{type_name}"])
        writer.add_context_length(128)
        writer.add_embedding_length(width)
        writer.add_block_count(1)
        writer.add_feed_forward_length(hidden)
        writer.add_vocab_size(vocabulary)
        writer.add_head_count(2)
        writer.add_layer_norm_rms_eps(1e-5)
        for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
            writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
        shapes = {f"blk.0.attn_{each}": (width, width) for each in ("q", "k", "v", "output")}
        shapes |= {"blk.0.ffn_gate": (hidden, width), "blk.0.ffn_up": (hidden, width)}
        shapes |= {"blk.0.ffn_down": (width, hidden), "token_embd": (vocabulary, width)}
        for name, shape in shapes.items():
            values = random.normal(0, 0.05, shape).astype(np.float32)
            writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path

    return write
