"""Random problems, and a builder of trees for them."""

import numpy as np

from autotune.expr import parse
from autotune.learn.tree.bins import Bins, Feature
from autotune.learn.tree.builder import TreeBuilder
from autotune.learn.tree.rankings import Losses


def sizes(count, seed=0):
    rng = np.random.default_rng(seed)
    return {name: np.exp(rng.uniform(2, 8, count)).astype(np.int64) for name in "abcd"}


def builder_for(problems, loss):
    features = [Feature(name, parse(name)) for name in problems]
    return TreeBuilder(Bins(features, problems, 48), Losses(loss), 0.01)
