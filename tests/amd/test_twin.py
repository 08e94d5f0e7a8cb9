"""The kernels' source on the CPU, with AMD's lanes. It runs in workers, as a stray access is fatal."""

from collections import defaultdict

import joblib
import pytest

from autotune.runners.protocol import CellError
from autotune.runners.worker import Worker
from tests.amd.cases import ARCHS, TYPES, variants_on
from tests.amd.twin_qmatmul import Runs, block_weights, errors

pytestmark = pytest.mark.usefixtures("twin")

# With four tiles, stream-k's blocks then start and stop inside tiles.
COMPUTE_UNITS = 5
TOLERANCE = 5e-4
HOMES = defaultdict(list)
for arch in ARCHS:
    for name in variants_on(arch):
        HOMES[name].append(arch)


def ragged(params, type_name, turn=0):
    """A problem that fills no tile and, where its type allows, no step of k."""
    extra = block_weights(type_name)
    if params["kernel"] == "tiled":
        return {"type": type_name, "m": params["tile_m"] + 3, "k": 512 + extra, "n": params["tile_n"] + 5}
    n = (1, 2, 3, 4, 5, 11, 13, 16)[turn % 8]
    return {"type": type_name, "m": 19, "k": 8192 + extra if turn % 3 == 0 else 2048 + extra, "n": n}


@pytest.mark.parametrize("name", HOMES)
def test_a_variant_matches_the_reference_for_every_type_and_on_every_arch(name):
    # The archs take turns at the types, and start elsewhere for each variant.
    shift, archs = list(HOMES).index(name), HOMES[name]
    params = variants_on(archs[0])[name].params
    cases = [
        (archs[(i + shift) % len(archs)], ragged(params, each, i + shift)) for i, each in enumerate(TYPES)
    ]
    assert {arch for arch, _ in cases} == set(archs)

    jobs = (joblib.delayed(errors)(arch, COMPUTE_UNITS, params, problem) for arch, problem in cases)
    for case, (mean, peak, kernels) in zip(
        cases, joblib.Parallel(min(4, joblib.cpu_count()))(jobs), strict=True
    ):
        assert mean < TOLERANCE and peak < 10 * TOLERANCE, case
        assert ("fix_up" in kernels) == bool(params.get("stream_k")), case


@pytest.fixture(scope="module")
def worker():
    worker = Worker(Runs)
    yield worker
    worker.stop()


def spoilt(worker, arch, name, old, new):
    params = variants_on(arch)[name].params
    return worker.call("errors", arch, COMPUTE_UNITS, params, ragged(params, "q6_K"), (old, new), limit_s=60)[
        0
    ]


@pytest.mark.parametrize(
    ("arch", "name", "old", "new"),
    [
        ("gfx90a", "mfma_64x16_sk0", "lane / 16 * 4 + i", "4 * i + lane / 16"),
        ("gfx942", "mfma_64x16_sk0", "{first[0], first[4]}", "{first[4], first[0]}"),
        # RDNA3 with RDNA4's rows, and RDNA4's wave of 64 with CDNA's.
        ("gfx1100", "wmma_64x16_sk0", "WAVE / 16 * i + lane / 16", "lane / 16 * 8 + i"),
        ("gfx1201", "wmma_128x64_sk0_w64", "lane / 16 % 2 * 8 + lane / 32 * 4 + i", "lane / 16 * 4 + i"),
        ("gfx1201", "wmma_64x16_sk0", "WMMA(true, a.q[half], true", "WMMA(true, a.q[half], false"),
        ("gfx906", "dot4_64x64_sk2", "b = first_block; b <", "b = first_block + 1; b <"),
        ("gfx906", "dot4_64x64_sk0", "barrier();\n}", "\n}"),
    ],
)
def test_a_wrong_lane_map_sign_fix_up_or_barrier_gives_a_wrong_result(worker, arch, name, old, new):
    assert not spoilt(worker, arch, name, old, new) < TOLERANCE


@pytest.mark.parametrize(("arch", "right"), [("gfx1100", False), ("gfx1201", True)])
def test_a_permute_across_the_halves_of_a_wave_of_64_works_only_from_rdna4_on(worker, arch, right):
    edit = "read_lane(value, 0) + read_lane(value, 32)", "value + wave_xor(value, 32)"
    assert (spoilt(worker, arch, "matvec_r2s4_w64", *edit) < TOLERANCE) == right


def test_a_read_past_the_last_row_is_caught(worker):
    with pytest.raises(CellError, match="Segmentation fault"):
        spoilt(worker, "gfx906", "dot4_64x64_sk0", "MIN(first_row + row, in.m - 1)", "(first_row + row)")
