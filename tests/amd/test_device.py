"""The HIP device through the real hip-python and hipRTC, on the stand-in runtime, whose times are made up."""

import json
from pathlib import Path

import pytest

from autotune.results.loading import load_results
from tests.amd.cases import BATCHES, CARDS, variants_on
from tests.amd.stand_in.installation import ROCM_VERSION
from tests.amd.stand_in.properties import NAME, PROCESSORS

HIP_6 = 6_04_43484
HIP_7 = 7_02_53211
PROGRAMS = Path(__file__).with_name("programs.py")


def small(card, batches=BATCHES):
    return [word for each in (f"type={CARDS[card]}", "m=131", "k=512", batches) for word in ("--set", each)]


def clean(done):
    assert done.misuses == []
    assert done.status == 0, done.out + done.err
    return done


@pytest.mark.parametrize(
    ("card", "major", "hip_version"),
    [("gfx942:sramecc+:xnack-", 10, 7_15_26333), ("gfx1100", 7, HIP_7), ("gfx906:sramecc+:xnack-", 6, HIP_6)],
)
def test_tune_runs_to_the_end_with_every_variant_right(
    stand_in, hip_python, tmp_path, card, major, hip_version
):
    arguments = ["tune", "qmatmul", "--device", "hip:0", *small(card), "--out", tmp_path / "out"]
    done = clean(stand_in.autotune(*arguments, archs=[card], hip_version=hip_version, path=hip_python(major)))

    arch = card.partition(":")[0]
    [store] = (tmp_path / "out" / "results").rglob("*.sqlite")
    [results] = load_results([store])
    assert set(results.samples["status"]) == {"ok"}
    assert set(results.samples["variant"]) == variants_on(card).keys()
    assert {"matvec", "tiled", "fix_up", "gemm", "graph", "evict"} <= set(done.launches)
    fingerprint = results.run.fingerprint
    assert fingerprint["device"] == NAME and fingerprint["compiler"].startswith("hipRTC")
    assert fingerprint["blas"].startswith("hipBLAS 9.8.7")
    assert int(fingerprint["compute_units"]) == PROCESSORS * (2 if arch == "gfx1100" else 1)
    assert json.loads((tmp_path / "out" / "models" / "qmatmul" / f"{arch}.json").read_text())["arch"] == arch
    assert arch in next((tmp_path / "out").rglob("*.h")).read_text()


def test_the_card_is_chosen_unasked_survives_a_failed_capture_and_dispatches(stand_in, tmp_path):
    card = "gfx906:sramecc+:xnack-"
    arguments = ["sweep", "qmatmul", *small(card, "n=40"), "--out", tmp_path / "r.sqlite"]
    environment = {"HSA_OVERRIDE_GFX_VERSION": "9.0.6", "ROCBLAS_USE_HIPBLASLT": "0"}
    done = clean(
        stand_in.autotune(*arguments, archs=[card], blas_breaks_capture=True, environment=environment)
    )

    [results] = load_results([tmp_path / "r.sqlite"])
    assert results.run.arch == "gfx906" and set(results.samples["status"]) == {"ok"}
    assert environment.items() <= results.run.fingerprint.items()
    assert "capture_failed" in done.err

    clean(stand_in.autotune("fit", tmp_path / "r.sqlite", "--out", tmp_path / "t.json", archs=[]))
    assert clean(
        stand_in.python(PROGRAMS, "dispatcher_runs_a_table", tmp_path / "t.json", archs=[card])
    ).launches


def test_a_missing_hipblas_costs_only_the_blas_variants(stand_in, tmp_path):
    card = "gfx906:sramecc+:xnack-"
    (stand_in.folder / "lib" / "libhipblas.so.9.8.7").write_text("damaged")
    done = clean(
        stand_in.autotune(
            "sweep", "qmatmul", *small(card, "n=40"), "--out", tmp_path / "r.sqlite", archs=[card]
        )
    )

    samples = load_results([tmp_path / "r.sqlite"])[0].samples
    assert set(samples["variant"][samples["status"] != "ok"]) == {"blas", "blas_f16"}
    assert "Install ROCm with hipBLAS" in done.err


def test_doctor_says_why_hiprtc_is_not_used(stand_in):
    (library := stand_in.folder / "lib" / "libhiprtc.so").unlink()
    library.write_text("damaged")
    (stand_in.folder / "lib" / "libhipblaslt.so.9.8.7").write_text("damaged")
    out = clean(stand_in.autotune("doctor", "--device", "hip:0", archs=["gfx1100"])).out
    rows = dict(line.split(maxsplit=1) for line in out.splitlines() if line.startswith("  "))
    assert "clang" in rows["compiler"] and f"{library}: file too short" in rows["hipRTC"]
    assert rows["hipBLAS"] == "works" and "cannot be loaded" in rows["hipBLASLt"]


def test_the_selftest_checks_every_variant_and_prints_a_report(stand_in):
    done = clean(stand_in.autotune("doctor", "--selftest", "--types", CARDS["gfx1201"], archs=["gfx1201"]))

    rows = {line.split()[0]: line for line in done.out.splitlines() if line.startswith("  ")}
    for name, variant in variants_on("gfx1201").items():
        assert rows[name].split()[1] == "ok"
        assert ("fix-up" in rows[name]) == bool(variant.params.get("stream_k"))
    assert f"hip:0: {NAME} (gfx1201)" in done.out and f"rocm {ROCM_VERSION}" in done.out
    assert "PASSED" in done.out and "compare" in done.launches


@pytest.mark.parametrize(
    "program",
    [
        "second_card_leaves_nothing_behind",
        "both_libraries_multiply_every_layout",
        "a_bound_plan_follows_its_addresses_and_the_stream",
        "mistakes_in_a_kernel_are_named",
        "stand_in_refuses_misuse",
    ],
)
def test_programs_that_use_the_device_directly(stand_in, program):
    done = stand_in.python(PROGRAMS, program, archs=["gfx906:sramecc+:xnack-", "gfx1100"])
    assert done.status == 0, done.err
    assert bool(done.misuses) == (program == "stand_in_refuses_misuse")


def test_hip_python_7_finds_rocm_through_rocm_path(stand_in, hip_python):
    options = {"archs": ["gfx1100"], "path": hip_python(7), "environment": {"LD_LIBRARY_PATH": ""}}
    assert "hipRTC" in clean(stand_in.autotune("doctor", "--device", "hip:0", **options)).out


@pytest.mark.parametrize(
    ("major", "options", "words"),
    [
        (10, {"archs": []}, "no usable AMD GPU (hipGetDeviceCount: hipErrorNoDevice)"),
        (10, {"archs": ["gfx1100"]}, "no device hip:1: the runtime sees 1"),
        (10, {"archs": ["gfx1100"], "hip_version": HIP_6}, "pip install --upgrade 'hip-python==6.4.*'"),
        (6, {"archs": ["gfx1100"], "hip_version": HIP_7}, "made for HIP 6, and the installed HIP is 7.2"),
        (7, {"archs": ["gfx1100"], "hip_version": 5_07_31921}, "Upgrade to ROCm 6"),
    ],
)
def test_what_is_in_the_way_is_named_with_its_fix(stand_in, hip_python, tmp_path, major, options, words):
    arguments = ["sweep", "qmatmul", "--device", "hip:1", "--out", tmp_path / "r.sqlite"]
    done = stand_in.autotune(*arguments, path=hip_python(major), **options)
    assert done.status == 2 and words in done.err and "Traceback" not in done.err


def test_doctor_names_mismatched_bindings_and_still_finds_the_compiler(stand_in):
    out = clean(stand_in.autotune("doctor", archs=["gfx1100"], hip_version=HIP_6)).out
    assert "hip: not usable" in out and "'hip-python==6.4.*'" in out and "hipRTC" in out


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="needs a machine without an AMD GPU")
def test_amds_real_runtime_without_a_gpu_gets_a_message(stand_in, rocm, hip_python):
    environment = {"ROCM_PATH": str(rocm), "LD_LIBRARY_PATH": str(rocm / "lib")}
    major = 6 if (rocm / "lib" / "libamdhip64.so.6").exists() else 10
    done = stand_in.autotune(
        "doctor", "--device", "hip:0", archs=[], path=hip_python(major), environment=environment
    )
    assert done.status == 2 and "/dev/kfd is missing" in done.err


@pytest.mark.parametrize("major", [7, 10])
def test_a_runtime_that_does_not_load_points_to_rocm_path(stand_in, hip_python, major):
    (stand_in.folder / "lib" / "libamdhip64.so.9.8.7").write_text("damaged")
    done = stand_in.autotune("doctor", "--device", "hip:0", archs=[], path=hip_python(major))
    assert done.status == 2 and "libamdhip64.so cannot be loaded" in done.err and "set ROCM_PATH" in done.err
