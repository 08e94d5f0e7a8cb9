"""The commands and files on the pages about llama.cpp and the two runners."""

import re
import shlex
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[3]
# Only the size of each job is changed.
SMALLER = {
    "ggml-products": "--device=cpu --set=type=q4_0,q8_0 --set=m=64 --set=k=256 --set=n=1,16",
    "llama-bench": "--device=cpu --set=n=1",
}


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return [textwrap.dedent(each) for each in re.findall(rf"```{language}\n(.*?) *```", text, re.DOTALL)]


def test_the_way_from_builds_to_a_pull_request(cli, llama_cpp, write_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("master", "pr"):
        Path(f"build-{name}").symlink_to(llama_cpp)
    Path("ggufs").mkdir()
    write_model(Path("ggufs", "tiny.gguf"), "Q4_0")
    printed = {}
    for line in "".join(blocks("llama-cpp.md", "sh")).splitlines():
        _, *words = shlex.split(line)
        outcome = cli(*words, *SMALLER.get(words[1], "").split())
        assert outcome.status == 0, f"{line}\n{outcome.err}"
        printed[words[0]] = outcome.out
    assert "| tg " in printed["compare"] and "| pp " in printed["compare"]
    assert "ggml-products" in Path("autotune-out/ggml-products.md").read_text()
    assert "fallback" in Path("rule.cuh").read_text()


def test_the_example_of_a_ggml_space(cli, stored, llama_cpp, tmp_path):
    (tmp_path / "space.toml").write_text(blocks("ggml-runner.md", "toml")[0])
    assert (
        cli("sweep", tmp_path / "space.toml", f"--variant=ggml={llama_cpp}", "--out", tmp_path / "r").status
        == 0
    )
    assert {(row["variant"], row["status"]) for row in stored(tmp_path / "r")} == {
        ("stock", "ok"),
        ("one_thread", "ok"),
    }


def test_the_example_of_a_command_space(cli, stored, tmp_path):
    (tmp_path / "space.toml").write_text(blocks("command-runner.md", "toml")[0])
    (tmp_path / "bench.py").write_text(blocks("command-runner.md", "python")[0])
    outcome = cli("tune", tmp_path / "space.toml", "--device=cpu", "--set=size=1000", "--out", tmp_path)
    assert outcome.status == 0, outcome.err
    rows = stored(tmp_path / "results" / "space.sqlite")
    assert {(row["variant"], row["status"]) for row in rows} == {("level1", "ok"), ("level6", "ok")}
