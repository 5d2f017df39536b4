"""The challenge's starter kit: a random forest on averages and percentiles."""

from typing import Self

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.inputs.features import averages_and_percentiles
from stiefel_torch.methods.tables.problem import Prediction, Problem
from stiefel_torch.methods.tables.regressor import Regressor


class _Forest(RandomForestRegressor):
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Each tree draws a fifth of the rows, but 200 or all of them where that is too few."""
        self.max_samples = max(len(X) // 5, min(len(X), 200))
        return super().fit(X, y)


def random_forest(trees: int, seed: int) -> RandomForestRegressor:
    """Shallow trees on small samples: returns are mostly noise."""
    return _Forest(trees, max_depth=5, min_samples_leaf=5, max_features="sqrt", random_state=seed)


def predict(problem: Problem, config: RankConfig) -> Prediction:
    return Regressor(random_forest(config.trees.count, config.seed), averages_and_percentiles)(problem, config)
