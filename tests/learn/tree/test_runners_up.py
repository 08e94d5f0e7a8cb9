import numpy as np

from autotune.learn.tree.rankings import Losses
from autotune.learn.tree.runners_up import with_runners_up


def test_the_second_place_goes_to_the_variant_that_covers_for_the_first():
    # The second loses less than the third on average, but loses wherever the first does.
    losses = Losses(np.array([[0, 0.01, 0.5], [0, 0.01, 0.5], [0.3, 0.31, 0]]))
    assert with_runners_up(losses, np.arange(3), [0, 1, 2]) == [0, 2, 1]


def test_no_first_place_changes():
    # The last problem does not admit the first variant, so the second is its choice.
    losses = Losses(np.array([[0, 0.01, 0.5], [0.3, 0.31, 0], [np.nan, 0, 0.5]]))
    assert with_runners_up(losses, np.arange(3), [0, 1, 2]) == [0, 1, 2]
