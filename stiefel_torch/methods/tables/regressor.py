"""Any scikit-learn regressor as a ranking method."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.features import Features, ranked
from stiefel_torch.methods.tables.base import RankingMethod, TrainingData, stacked


class Regressor(RankingMethod):
    """Fits a fresh clone of `estimator` to the ranked returns of the history and of any guide rows.

    A `random_state` that was left unset takes the run's seed.
    """

    fits_on_guide_rows = True
    takes_long_tables = True

    def __init__(self, config: RankConfig, estimator: Any, features: Features = ranked) -> None:
        super().__init__(config)
        self.estimator, self.features = estimator, features
        if clone(estimator) is estimator:  # as scikit-learn's FrozenEstimator is
            raise StiefelError(
                f"{type(estimator).__name__} stays fitted when it is cloned, so it would carry what it has seen into "
                "every split; pass a model that has not been fitted"
            )

    def fit(self, data: TrainingData) -> Self:
        self.model = clone(self.estimator)
        parameters = self.model.get_params()
        unset = [key for key, value in parameters.items() if key.endswith("random_state") and value is None]
        self.model.set_params(**dict.fromkeys(unset, self.config.seed))
        ranks = np.concatenate([sample.ranks for sample in data.labelled])
        self.model.fit(stacked(data.labelled, self.features), ranks)
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return np.ravel(self.model.predict(self.features(data).copy()))
