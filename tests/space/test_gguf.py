"""The models here are written by the `gguf` package."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Quant

from autotune import load_results
from autotune.errors import AutotuneError
from autotune.space.layers import read_layers

BLOCK = [
    ("attn_q", Quant.Q4_K, 256, 256),
    ("attn_k", Quant.Q4_K, 64, 256),
    ("ffn_down", Quant.Q6_K, 256, 512),
]
TENSORS = [
    ("token_embd.weight", Quant.Q8_0, 100, 256),
    *((f"blk.{i}.{name}.weight", *rest) for i in range(3) for name, *rest in BLOCK),
    ("blk.0.attn_norm.weight", Quant.F32, 256),
    ("output.weight", Quant.Q6_K, 100, 256),
]
LAYERS = {("q4_K", 256, 256): 3, ("q4_K", 64, 256): 3, ("q6_K", 256, 512): 3, ("q6_K", 100, 256): 1}


def write(path, tensors=TENSORS, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_token_list([f"token {i} \u00e9" for i in range(100)])
    writer.add_token_scores([0.5] * 100)
    writer.add_expert_used_count(2)
    for name, quant, *shape in tensors:
        writer.add_tensor(
            name, np.zeros(gguf.quant_shape_to_byte_shape(shape, quant), np.uint8), raw_dtype=quant
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize("order", list(gguf.GGUFEndian))
def test_matrices_are_counted_and_embeddings_and_norms_are_not(tmp_path, order, caplog):
    assert read_layers(write(tmp_path / "m.gguf", endianess=order)) == LAYERS
    assert caplog.text == ""


def test_a_tied_embedding_is_the_output_matrix(tmp_path):
    assert read_layers(write(tmp_path / "m.gguf", TENSORS[:1])) == {("q8_0", 100, 256): 1}


def test_a_stack_of_experts_counts_those_a_token_uses(tmp_path):
    stack = [("blk.0.ffn_up_exps.weight", Quant.IQ4_XS, 8, 32, 256)]
    assert read_layers(write(tmp_path / "m.gguf", stack)) == {("iq4_xs", 32, 256): 2}


def test_any_part_of_a_split_model_gives_the_whole_and_a_lost_part_is_named(tmp_path):
    write(tmp_path / "m.gguf", split_max_tensors=5)
    first, second, third = sorted(tmp_path.iterdir())
    assert read_layers(first) == read_layers(third) == LAYERS
    second.unlink()
    with pytest.raises(AutotuneError, match=r"m-00002-of-00003\.gguf: cannot read it"):
        read_layers(first)
    with pytest.raises(AutotuneError, match="one of 3 parts"):
        read_layers(first.rename(tmp_path / "renamed.gguf"))


def test_a_header_is_enough_and_any_shorter_file_is_called_truncated(tmp_path, caplog):
    path = write(tmp_path / "m.gguf")
    whole, data_start = path.read_bytes(), gguf.GGUFReader(path).data_offset
    (cut := tmp_path / "cut.gguf").write_bytes(whole[:data_start])
    assert read_layers(cut) == LAYERS
    assert "truncated after its header" in caplog.text
    for size in range(4, data_start - 32, 7):
        cut.write_bytes(whole[:size])
        with pytest.raises(AutotuneError, match=r"cut\.gguf: truncated"):
            read_layers(cut)


def test_damage_to_any_byte_of_the_header_gives_layers_or_a_message(tmp_path):
    whole, refused = write(tmp_path / "m.gguf", TENSORS[:2]).read_bytes(), 0
    for at in range(0, 2400, 3):
        (bad := tmp_path / "bad.gguf").write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        try:
            read_layers(bad)
        except AutotuneError:
            refused += 1
    assert refused > 100


def test_a_git_lfs_pointer_is_not_taken_for_a_model(tmp_path):
    (path := tmp_path / "m.gguf").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(AutotuneError, match="not a GGUF file"):
        read_layers(path)


def test_a_sweep_crosses_the_layers_with_batch_sizes_and_weighs_them_by_count(cli, tmp_path):
    model = write(tmp_path / "m.gguf", [*TENSORS, ("blk.0.ffn_gate_inp.weight", Quant.F16, 8, 256)])
    done = cli(
        "sweep", "qmatmul", "--device", "cpu", "--model", model, "--set", "n=1,3", "--out", tmp_path / "r.db"
    )
    assert "skipping matrices of types that qmatmul lacks: 1 f16" in done.err
    weights = load_results([tmp_path / "r.db"])[0].samples.groupby(["type", "m", "k", "n"]).weight.first()
    assert dict(weights) == {(*layer, n): count for layer, count in LAYERS.items() for n in (1, 3)}


def test_a_model_with_no_usable_type_says_how_to_use_its_shapes(cli, tmp_path):
    model = write(tmp_path / "m.gguf", [("blk.0.attn_q.weight", Quant.F16, 8, 256)])
    arguments = [
        "sweep",
        "qmatmul",
        "--device",
        "cpu",
        "--model",
        model,
        "--set",
        "n=1",
        "--out",
        tmp_path / "r.db",
    ]
    refused = cli(*arguments)
    assert refused.status == 2
    assert "--set type=" in refused.err
    assert cli(*arguments, "--set", "type=q8_0").status == 0
    samples = load_results([tmp_path / "r.db"])[0].samples
    assert set(zip(samples.type, samples.m, samples.k, strict=True)) == {("q8_0", 8, 256)}
