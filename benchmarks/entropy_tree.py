"""The peer of benchmarks/learner.py: an entropy tree fitted to the winners, like Helion's."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier


class EntropyTree:
    """Given the axes, one column a category value, and `products`. It ranks by class probability."""

    def __init__(self, times: pd.DataFrame, products: list[str], leaves: int) -> None:
        """`times` has a row a problem, indexed by the axes, and a column a variant."""
        self._products = products
        inputs = self._inputs(times)
        self._columns = inputs.columns
        winners = times.idxmin(axis=1)
        self._tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=leaves, random_state=0)
        self._tree.fit(inputs, winners)
        # Variants of equal probability, mostly zero, go by how often they win where they are measured.
        self._win_rate = (winners.value_counts() / times.count()).fillna(0)

    def choose(self, times: pd.DataFrame, *, ties_by_name: bool = False) -> pd.Series:
        """For each problem, the first variant of the ranking that was measured."""
        inputs = self._inputs(times).reindex(columns=self._columns, fill_value=0)
        odds = pd.DataFrame(self._tree.predict_proba(inputs), times.index, self._tree.classes_)
        odds = odds.reindex(columns=times.columns, fill_value=0)
        if not ties_by_name:
            odds += 1e-9 * self._win_rate.reindex(times.columns, fill_value=0)
        return odds.where(times.notna()).idxmax(axis=1)

    def _inputs(self, times: pd.DataFrame) -> pd.DataFrame:
        problems = times.index.to_frame(index=False)
        sizes = problems.select_dtypes("number").astype(np.float64)
        return pd.get_dummies(problems).assign(**{each: sizes.eval(each) for each in self._products})
