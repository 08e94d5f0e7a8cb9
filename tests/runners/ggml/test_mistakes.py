"""Each mistake gets one message."""

import shutil
import subprocess

import pytest

from autotune.shipped import SPACES


@pytest.fixture
def refusal(cli, tmp_path):
    def run(*arguments):
        outcome = cli("sweep", *arguments, "--out", tmp_path / "r.sqlite")
        assert outcome.status == 2, outcome.err
        assert not (tmp_path / "r.sqlite").exists()
        return " ".join(outcome.err.split())

    return run


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ggml-paths", "Add --variant override=BUILD_DIR."),
        ("ggml-mmq-blas --variant mmq={here}", "Add --variant blas=BUILD_DIR."),
        ("ggml-products", "Add --variant LABEL=BUILD_DIR for each"),
        ("ggml-paths --variant overide={here}", "Did you mean 'override'?"),
        ("ggml-products --variant a={here}/nowhere", "nowhere, and that is not a folder"),
        ("ggml-products --variant a={here}", "-DBUILD_SHARED_LIBS=ON"),
    ],
)
def test_a_missing_build_is_asked_for(refusal, tmp_path, arguments, words):
    assert words in refusal(*(each.format(here=tmp_path) for each in arguments.split()))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            'device = "CPU"',
            'devcie = "CPU"',
            "variant cpu: params.devcie: unknown key. Did you mean 'device'?",
        ),
        ('kind = "ggml"', 'kind = "ggml"\noperation = "MUL_MAT_ID"', "experts_used (int)"),
        ('kind = "ggml"', 'kind = "ggml"\nthreads = 0', "runner.threads"),
    ],
)
def test_a_flaw_in_the_space_is_located(refusal, tmp_path, old, new, words):
    (tmp_path / "s.toml").write_text((SPACES / "ggml-cpu-blas.toml").read_text().replace(old, new))
    assert words in refusal(tmp_path / "s.toml", "--variant", f"ggml={tmp_path}")


def test_an_incompatible_library_is_refused(refusal, tmp_path):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    arguments = ("ggml-products", "--variant", f"old={tmp_path}")
    (tmp_path / "libggml.so").write_text("not a library")
    assert "incomplete or too old" in refusal(*arguments)
    (tmp_path / "libggml-base.so").write_text("not a library")
    assert "libggml-base.so: cannot load it" in refusal(*arguments)
    compile_ = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libggml-base.so"]
    subprocess.run(compile_, input=b"void ggml_init(void) {}", check=True)
    assert "which this space needs. Build a ggml of July 2025" in refusal(*arguments)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ggml-cpu-blas --variant ggml={build} --set type=q4_K_M", "Did you mean 'q4_K'?"),
        ("ggml-cpu-blas --variant ggml={build} --set k=96", "k must be a multiple of 256 for q4_K"),
        ("ggml-cpu-blas --variant ggml={build} --set m=2000000000", "GiB of memory"),
        ("ggml-products --variant a={build} --device hip:7", "there is no device 'hip:7'. It has"),
        ("ggml-experts --variant a={build} --set experts=1", "experts_used must be at most experts"),
        ("ggml-paths --variant override={build}", "sets GGML_CUDA_MUL_MAT_PATH, and the build"),
        ("ggml-mmq-blas --variant mmq={build} --variant blas={build}", "not compiled with FORCE_CUBLAS"),
    ],
)
def test_what_a_real_build_cannot_do_is_refused_before_measuring(refusal, llama_cpp, arguments, words):
    assert words in refusal(*(each.format(build=llama_cpp) for each in arguments.split()))


def test_a_gpu_backend_that_does_not_load_never_falls_back_to_the_cpu(
    refusal, llama_cpp, tmp_path, monkeypatch
):
    monkeypatch.setenv("GGML_DISABLE_VULKAN", "1")
    for library in (llama_cpp / "lib").iterdir():
        (tmp_path / library.name).symlink_to(library)
    (tmp_path / "libggml-hip.so").write_text("not a library")
    assert "libggml-hip.so did not load" in refusal("ggml-products", "--variant", f"a={tmp_path}")
