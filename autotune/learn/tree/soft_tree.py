"""Training all of a tree's oblique tests together, by gradient descent on a soft version of the tree.

A soft test sends a problem both ways, in shares given by the sigmoid of its sum. The expected loss is then
smooth in the weights. As the temperature falls, it approaches the loss of the tree itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from autotune.learn.data.columns import Array
from autotune.learn.surrogate.adam import update_moments
from autotune.learn.tree.builder import Branch, TreeBuilder
from autotune.learn.tree.terms import Terms

_BATCH = 512
_RATE = 0.03
_WARM_UP = 20
_LAST_TEMPERATURE = 0.15
# A condition's weight moves this much faster than a logarithm's, since its values span less.
_CONDITION_RATE = 2.0


@dataclass(frozen=True)
class Schedule:
    steps: int
    first_temperature: float
    # Whether a weight of zero stays zero.
    keeps_zeros: bool


class SoftTree:
    """The tree as arrays. Nodes are numbered level by level, the tests first and then the leaves."""

    def __init__(
        self, builder: TreeBuilder, tree: Branch, terms: Terms, soft: Mapping[Branch, Array]
    ) -> None:
        """`soft` has the weights of the tests to train. The other tests stay as they are."""
        self._losses, self._terms, self._soft = builder.losses, terms, soft
        depths = dict(sorted(tree.walk(), key=lambda each: (each[0].test is None, each[1])))
        self._tests = [branch for branch in depths if branch.test]
        number = {branch: at for at, branch in enumerate(depths)}
        self._yes, self._no = np.array([[number[each] for each in b.children] for b in self._tests]).T
        ends = np.cumsum(np.bincount([depths[branch] for branch in self._tests]))
        self._levels = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        self._slots = np.column_stack([branch.ranking.slots for branch in depths if branch.test is None])
        self._hard = [at for at, branch in enumerate(self._tests) if branch not in soft]
        self._outcomes = np.empty((len(tree.rows), len(self._hard)), dtype=bool)
        for column, at in enumerate(self._hard):
            if test := self._tests[at].test:
                self._outcomes[:, column] = builder.bins.divide(test, tree.rows)

    def train(
        self, centres: Mapping[Branch, Array], schedule: Schedule, rng: np.random.Generator
    ) -> dict[Branch, Array]:
        """Return the weights after training by Adam.

        A test's centre is the mean of the terms near its boundary. The terms are centred on it, so that a
        step in the weights rotates the boundary about that point, and only the constant shifts it.
        """
        zeros = np.zeros(self._terms.values.shape[1], dtype=np.float32)
        weights, centre = (
            np.array([each.get(branch, zeros) for branch in self._tests], dtype=np.float32)
            for each in (self._soft, centres)
        )
        centre[:, -1] = 0
        pace = np.append(np.where(self._terms.is_log, 1, _CONDITION_RATE), 1).astype(np.float32)
        pace = np.tile(pace, (len(weights), 1))
        if schedule.keeps_zeros:
            pace[:, :-1] *= weights[:, :-1] != 0
        # Rows with more at stake are drawn more often and count less, which steadies the gradient.
        chance = np.sqrt(self._losses.loss.max(axis=1))
        draws = rng.choice(len(chance), (schedule.steps, _BATCH), p=chance / chance.sum())
        scales = 1 / (chance[draws] * chance[draws].mean())
        mean, square = np.zeros((2, *weights.shape), dtype=np.float32)
        for step, (rows, scale) in enumerate(zip(draws, scales, strict=True)):
            done = step / schedule.steps
            temperature = schedule.first_temperature ** (1 - done) * _LAST_TEMPERATURE**done
            gradient = self._gradient(weights / temperature, rows, scale) / (_BATCH * temperature)
            gradient -= gradient[:, -1:] * centre
            update_moments(mean, square, gradient)
            rate = _RATE * min(1, (step + 1) / _WARM_UP) * (1 - done)
            change = rate * pace * mean / (np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-7)
            change[:, -1] -= (change * centre).sum(axis=1)
            weights -= change
        return {
            branch: each for branch, each in zip(self._tests, weights, strict=True) if branch in self._soft
        }

    def _gradient(self, weights: Array, rows: Array, scale: Array) -> Array:
        """Return the gradient of the rows' expected loss, with each row's loss multiplied by its `scale`."""
        values, losses, count = self._terms.values[rows], self._losses, len(self._tests)
        share = 0.5 + 0.5 * np.tanh(0.5 * weights @ values.T)
        share[self._hard] = self._outcomes[rows].T
        # Nodes by rows: how much of each row reaches the node, and its expected loss from there on.
        reach, loss = np.ones((2, 2 * count + 1, len(rows)), dtype=np.float32)
        for level in self._levels:
            reach[self._yes[level]] = passed = reach[level] * share[level]
            reach[self._no[level]] = reach[level] - passed
        cells = self._slots[losses.pattern[rows]] + losses.width * np.arange(len(rows))[:, None]
        loss[count:] = (losses.loss[rows] * scale[:, None]).astype(np.float32).take(cells).T
        extra = np.empty_like(share)
        for level in reversed(self._levels):
            otherwise = loss[self._no[level]]
            extra[level] = loss[self._yes[level]] - otherwise
            loss[level] = otherwise + share[level] * extra[level]
        return (extra * reach[:count] * share * (1 - share)) @ values
