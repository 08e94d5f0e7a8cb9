import textwrap

import pytest

import autotune

MODULE = """
    import torch

    def arguments(n, device):
        return torch.randn(n, 256, device=device).to(torch.float8_e5m2), torch.randn(256, 256, device=device)

    def reference(x, w):
        return x.float() @ w

    def waits(x, w):
        w.sum().item()
        return reference(x, w)

    def spoils_a_capture(x, w):
        torch.cuda.synchronize()
        return reference(x, w)

    def skips_in_a_graph(x, w):
        return w.new_empty(len(x), 256) if torch.cuda.is_current_stream_capturing() else reference(x, w)

    def changes_an_input(x, w):
        result = reference(x, w)
        w[7, 7] += 1
        return result
"""
# Each beside the reference, on a problem of its own: its status, and whether that problem has graphs.
EXPECTED = {
    "skips_in_a_graph": ("wrong", True),
    "changes_an_input": ("wrong", True),
    "waits": ("ok", False),
    "spoils_a_capture": ("ok", False),
}


def test_graphs_are_checked_and_give_way_to_plain_launches(torch, tmp_path):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    sizes = {name: 64 << at for at, name in enumerate(EXPECTED)}
    (tmp_path / "products.py").write_text(textwrap.dedent(MODULE))
    (tmp_path / "products.toml").write_text(
        f'runner = {{ kind = "python", module = "products.py" }}\n'
        f'axes.n = {{ kind = "int", values = {list(sizes.values())} }}\n[[variants]]\nname = "reference"\n'
        + "".join(f'[[variants]]\nname = "{name}"\nrequires = "n == {n}"\n' for name, n in sizes.items())
    )
    samples = autotune.sweep_space(tmp_path / "products.toml", tmp_path / "r.sqlite").samples
    cells = samples.drop_duplicates(["n", "variant"]).set_index(["n", "variant"])
    for name, n in sizes.items():
        assert cells.status[n, "reference"] == "ok"
        assert (cells.status[n, name], "capture_failed" not in cells["flags"][n, "reference"]) == EXPECTED[
            name
        ]
