"""Section V of the paper (Shanka Subhra Mondal): six tree models, of which each period takes the best."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.dummy import DummyRegressor

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.periods import period_order
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.features import Features, averages, averages_and_percentiles, percentiles
from stiefel_torch.methods.tables.base import RankingMethod, Samples, TrainingData, mean_spearman, stacked
from stiefel_torch.methods.tables.forest import SmallSampleForest

try:
    from catboost import CatBoostRegressor
    from lightgbm import LGBMRegressor
    from xgboost import XGBRegressor
except ImportError as error:
    raise StiefelError(f"method 'boosted' needs {error.name}: in the checkout, run pip install '.[boosting]'") from None

_EARLY_PERIODS = 12  # the paper trains its forest and CatBoost once, on 1996_2 to 2002_1
_RATE, _DEPTH, _BINS = 0.05, 4, 63  # small trees, since returns are mostly noise; the paper gives none


def _lightgbm(config: RankConfig) -> LGBMRegressor:
    shape = {"num_leaves": 2**_DEPTH, "max_bin": _BINS, "deterministic": True, "force_col_wise": True}
    return LGBMRegressor(
        n_estimators=config.trees.count, learning_rate=_RATE, random_state=config.seed, n_jobs=1, verbose=-1, **shape
    )


def _xgboost(config: RankConfig) -> XGBRegressor:
    shape = {"max_depth": _DEPTH, "max_bin": _BINS, "min_child_weight": 20}
    return XGBRegressor(
        n_estimators=config.trees.count, learning_rate=_RATE, random_state=config.seed, n_jobs=1, **shape
    )


def _catboost(config: RankConfig) -> CatBoostRegressor:
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return CatBoostRegressor(config.trees.count, _RATE, _DEPTH, border_count=_BINS, random_seed=config.seed, **quiet)


def _forest(config: RankConfig) -> SmallSampleForest:
    return SmallSampleForest(config.trees.count, config.trees.rows, config.seed)


def _dated(features: Features, stocks: Stocks) -> np.ndarray:
    """`features`, then the year and the half: the first two numbers in the period's name."""
    date = np.array((*period_order(stocks.period), 0, 0)[:2], np.float32).clip(max=1e9)  # a live period has none
    return np.hstack([features(stocks), np.tile(date, (len(stocks.values), 1))])


# Each candidate's model, its features, and how many of the table's first periods it trains on (None for all).
CANDIDATES: dict[str, tuple[Callable[[RankConfig], Any], Features, int | None]] = {
    "LightGBM on averages": (_lightgbm, functools.partial(_dated, averages), None),
    "LightGBM on percentiles": (_lightgbm, functools.partial(_dated, percentiles), None),
    "XGBoost on averages": (_xgboost, functools.partial(_dated, averages), None),
    "XGBoost on percentiles": (_xgboost, functools.partial(_dated, percentiles), None),
    "random forest": (_forest, averages_and_percentiles, _EARLY_PERIODS),
    "CatBoost": (_catboost, functools.partial(_dated, averages_and_percentiles), _EARLY_PERIODS),
}


class Boosted(RankingMethod):
    def __init__(self, config: RankConfig) -> None:
        super().__init__(config)
        self.seconds = 0.005 * config.trees.count

    @functools.cached_property
    def _trained(self) -> Callable[[str, Samples], Any]:
        """The latest models are kept, since consecutive fits share them."""
        return functools.lru_cache(4 * len(CANDIDATES))(self._train)

    def fit(self, data: TrainingData) -> Self:
        def trained(name: str, samples: Samples) -> Any:
            early = CANDIDATES[name][2]
            return self._trained(name, samples if early is None else (*data.earlier, *samples)[:early])

        fit, checks = data.selection(self.config.windows.validation)

        def quality(name: str) -> float:
            model, features = trained(name, fit), CANDIDATES[name][1]
            return float(mean_spearman(checks, [model.predict(check.take(features)) for check in checks]))

        self.choice = max(CANDIDATES, key=quality)
        self.model = trained(self.choice, data.history)
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return self.model.predict(CANDIDATES[self.choice][1](data))

    def _train(self, name: str, samples: Samples) -> Any:
        build, features, _ = CANDIDATES[name]
        inputs = stacked(samples, features)
        model = build(self.config) if np.ptp(inputs, axis=0).any() else DummyRegressor()  # CatBoost refuses constants
        return model.fit(inputs, np.concatenate([sample.normalised for sample in samples]))
