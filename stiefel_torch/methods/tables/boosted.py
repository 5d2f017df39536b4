"""Section V of the paper (Shanka Subhra Mondal): six tree models, of which each period takes the best."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.dummy import DummyRegressor
from xgboost import XGBRegressor

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.periods import period_order
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import Features, averages, averages_and_percentiles, percentiles
from stiefel_torch.methods.tables.forest import random_forest
from stiefel_torch.methods.tables.problem import Prediction, Problem, Sample, mean_spearman, stacked

_EARLY_PERIODS = 11  # the paper trains its forest and CatBoost once, on the periods up to its first prediction
_RATE, _DEPTH, _BINS = 0.05, 4, 63


def _lightgbm(trees: int, seed: int) -> LGBMRegressor:
    shape = {"num_leaves": 2**_DEPTH, "max_bin": _BINS, "deterministic": True, "force_col_wise": True}
    return LGBMRegressor(n_estimators=trees, learning_rate=_RATE, random_state=seed, n_jobs=1, verbose=-1, **shape)


def _xgboost(trees: int, seed: int) -> XGBRegressor:
    shape = {"max_depth": _DEPTH, "max_bin": _BINS, "min_child_weight": 20}
    return XGBRegressor(n_estimators=trees, learning_rate=_RATE, random_state=seed, n_jobs=1, **shape)


def _catboost(trees: int, seed: int) -> CatBoostRegressor:
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return CatBoostRegressor(trees, _RATE, _DEPTH, border_count=_BINS, random_seed=seed, **quiet)


def _dated(features: Features, stocks: Stocks) -> np.ndarray:
    """`features`, then the year and the half: the first two numbers in the period's name."""
    date = np.array((*period_order(stocks.period), 0, 0)[:2], np.float32)
    return np.hstack([features(stocks), np.tile(date, (len(stocks.values), 1))])


# Each candidate's model, its features, and how many of the earliest periods it trains on (None for all).
CANDIDATES: dict[str, tuple[Callable[[int, int], Any], Features, int | None]] = {
    "LightGBM on averages": (_lightgbm, functools.partial(_dated, averages), None),
    "LightGBM on percentiles": (_lightgbm, functools.partial(_dated, percentiles), None),
    "XGBoost on averages": (_xgboost, functools.partial(_dated, averages), None),
    "XGBoost on percentiles": (_xgboost, functools.partial(_dated, percentiles), None),
    "random forest": (random_forest, averages_and_percentiles, _EARLY_PERIODS),
    "CatBoost": (_catboost, functools.partial(_dated, averages_and_percentiles), _EARLY_PERIODS),
}


def predict(problem: Problem, config: RankConfig) -> Prediction:
    def scores(name: str, samples: tuple[Sample, ...], stocks: Stocks) -> np.ndarray:
        _, features, periods = CANDIDATES[name]
        return _fitted(name, samples[:periods], config.trees.count, config.seed).predict(features(stocks))

    fit, checks = problem.selection(config.windows.validation)
    quality = [mean_spearman(checks, [scores(name, fit, c.stocks)[c.rows] for c in checks]) for name in CANDIDATES]
    best = list(CANDIDATES)[np.argmax(quality)]
    return Prediction(scores(best, problem.history, problem.stocks), best)


@functools.lru_cache(maxsize=4 * len(CANDIDATES))
def _fitted(name: str, samples: tuple[Sample, ...], trees: int, seed: int) -> Any:
    build, features, _ = CANDIDATES[name]
    inputs = stacked(samples, features)
    model = build(trees, seed) if np.ptp(inputs, axis=0).any() else DummyRegressor()  # CatBoost refuses constants
    return model.fit(inputs, np.concatenate([each.normalised for each in samples]))
