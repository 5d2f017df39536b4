"""The challenge's starter kit: a random forest on averages and percentiles."""

from sklearn.ensemble import RandomForestRegressor

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.ranking.features import averages_and_percentiles
from stiefel_torch.ranking.problem import Prediction, Problem
from stiefel_torch.ranking.regressor import Regressor


def random_forest(trees: int, seed: int) -> RandomForestRegressor:
    """Shallow trees on small samples: returns are mostly noise."""
    return RandomForestRegressor(
        trees, max_depth=5, min_samples_leaf=5, max_features="sqrt", max_samples=0.2, random_state=seed
    )


def predict(problem: Problem, config: RankConfig) -> Prediction:
    return Regressor(random_forest(config.trees.count, config.seed), averages_and_percentiles)(problem, config)
