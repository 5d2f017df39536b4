"""The challenge's starter kit: a random forest on averages and percentiles."""

from typing import Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.tree import DecisionTreeRegressor

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.inputs.features import averages_and_percentiles
from stiefel_torch.methods.tables.regressor import Regressor


class SmallSampleForest(RegressorMixin, BaseEstimator):
    """A random forest (Breiman, 2001) of shallow trees on small samples, since returns are mostly noise.

    scikit-learn's own forest passes all the rows to each tree, with weights, which takes longer than growing the tree.
    """

    def __init__(self, trees: int, rows: int, seed: int) -> None:
        self.trees, self.rows, self.seed = trees, rows, seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        random, self.trees_ = np.random.RandomState(self.seed), []
        with config_context(skip_parameter_validation=True):
            for drawn in random.randint(len(X), size=(self.trees, min(self.rows, len(X)))):
                tree = DecisionTreeRegressor(max_depth=5, min_samples_leaf=5, max_features="sqrt", random_state=random)
                self.trees_.append(tree.fit(X[drawn].astype(np.float32), y[drawn], check_input=False))
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        X = X.astype(np.float32)
        return np.mean([tree.predict(X, check_input=False) for tree in self.trees_], axis=0)


class Forest(Regressor):
    takes_long_tables = False

    def __init__(self, config: RankConfig) -> None:
        forest = SmallSampleForest(config.trees.count, config.trees.rows, config.seed)
        super().__init__(config, forest, averages_and_percentiles)
        self.seconds = 0.0012 * config.trees.count
