"""Any scikit-learn regressor as a method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.inputs.features import Features, ranked
from stiefel_torch.methods.tables.problem import Prediction, Problem, stacked


@dataclass(frozen=True)
class Regressor:
    """Fits a fresh clone of `estimator` to the centred ranks of the history and of any guide rows.

    A `random_state` that was left unset takes the run's seed.
    """

    estimator: Any
    features: Features = ranked

    def __call__(self, problem: Problem, config: RankConfig) -> Prediction:
        samples, model = problem.labelled, clone(self.estimator)
        unset = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
        model.set_params(**dict.fromkeys(unset, config.seed))
        model.fit(stacked(samples, self.features), np.concatenate([sample.ranks for sample in samples]))
        return Prediction(np.ravel(model.predict(self.features(problem.stocks).copy())))
