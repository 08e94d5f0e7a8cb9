"""Where the modelled problems lie."""

from pathlib import Path

import numpy as np
import pandas as pd

from autotune.learn import FitOptions, fit
from autotune.learn.data.measurements import summarise
from autotune.learn.surrogate.augmentation import augment
from autotune.results.frames import imported
from autotune.table import Lookup


def convolutions():
    """Images, half of them square, with a 1x1 filter or a larger depthwise one."""
    rng = np.random.default_rng(0)
    channels, side = 8 * rng.integers(2, 60, 200), rng.choice([7, 14, 28, 56], 200)
    window = rng.choice([1, 1, 3, 5, 7], 200)
    frame = pd.DataFrame(
        {
            "c": channels,
            "h": side,
            "w": side + 2 * (channels % 16 > 0),
            "window": window,
            "groups": np.where(window > 1, channels, 1),
        }
    )
    axes = [*frame, "batch"]
    return summarise(
        imported(frame.assign(batch=1 + frame.index % 2, variant="a", time=1.0), axes, arch="gfx942")
    )


def test_a_deep_fit_makes_new_shapes_of_the_measured_kinds():
    measured = convolutions()
    shares = {}
    for deep in (False, True):
        augmented = augment(measured, 1, fill=False, deep=deep)
        made = pd.DataFrame(augmented.problems)
        of_squares = made[(measured.problems["h"] == measured.problems["w"])[augmented.source]]
        shares[deep] = of_squares.eval("h == w and (window == groups == 1 or groups == c)").mean()
    assert shares[True] > 0.95 > shares[False]
    known = pd.MultiIndex.from_frame(pd.DataFrame(measured.problems))
    assert pd.MultiIndex.from_frame(made).isin(known).mean() < 0.6


def test_only_a_guard_takes_sizes_beyond_the_measured_range():
    measured = convolutions()
    low, high = measured.problems["c"].min(), measured.problems["c"].max()
    plain, guarded = (augment(measured, 1, fill=True, guarded=each).problems["c"] for each in (False, True))
    assert low / 2 <= guarded.min() < low <= plain.min()
    assert plain.max() <= high < guarded.max() <= 2 * high


def test_a_guarded_tree_does_not_take_a_larger_shape_for_a_larger_batch():
    rows = pd.read_csv(Path(__file__).parents[3] / "results/ggml-h100/run1.csv.gz")
    seen = rows[~(rows["m"] * rows["k"]).isin([8192 * 28672, 13824 * 5120]) & (rows["k"] != 14336)]
    options = FitOptions(
        max_leaves=48, incumbent='"mmvq" if n <= 8 else "mmq"', guard=0.05, outside="nearest"
    )
    lookup = Lookup(fit(seen, options).table)
    # On the two shapes of twice the size of any that was seen, mmq takes 1.15 to 1.6 times as long.
    for m, k in ((8192, 28672), (28672, 8192)):
        assert {lookup(type=each, m=m, k=k, n=2) for each in ("q2_K", "q3_K", "q4_K", "q5_K")} == {"mmvq"}
