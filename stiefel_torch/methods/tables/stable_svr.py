"""Section VII of the paper (Wei-Kai Liu): a linear model on the aggregates whose sign is stable."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import BayesianRidge, HuberRegressor, LinearRegression, Ridge, RidgeCV
from sklearn.svm import LinearSVR

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import Features, by_month, normalised, z_scores, zero_filled
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.methods.tables.problem import Prediction, Problem, Sample, stacked
from stiefel_torch.validation.ranking_metrics import ranks_of

RECENT = 10  # periods whose correlation should have the next period's sign
MOST_FLIPS = 1 / 3  # the paper allows 10 in 30 periods
MOST_CORRELATION = 0.8


def predict(problem: Problem, config: RankConfig) -> Prediction:
    features = _from_zeros if config.stable_svr.model == "svr" else _from_medians
    order = stable_features(problem.labelled, features, problem.gap)
    inputs = stacked(problem.history, lambda stocks: features(stocks)[:, order])
    kept = uncorrelated(inputs)[: config.stable_svr.top]
    model = _model(config).fit(inputs[:, kept].astype(float), np.concatenate([s.normalised for s in problem.history]))
    return Prediction(model.predict(features(problem.stocks)[:, order[kept]]), f"{len(kept)} features")


def aggregates(monthly: np.ndarray) -> np.ndarray:
    """The 13 summaries of the paper's Table IV: (stocks, variables, months) to (stocks, 13 · variables)."""
    steps = np.diff(monthly)
    summaries = (np.mean, np.median, np.std, np.max, np.min)
    changes = [monthly[..., -1] - monthly[..., 0], steps[..., -1], np.ptp(monthly, axis=-1)]
    return np.hstack([*(f(monthly, axis=-1) for f in summaries), *changes, *(f(steps, axis=-1) for f in summaries)])


def _with_aggregates(values: np.ndarray, months: int) -> np.ndarray:
    return np.hstack([values, aggregates(by_month(values, months))]) if months > 1 else values


@remembered
def _from_zeros(stocks: Stocks) -> np.ndarray:
    return _with_aggregates(zero_filled(stocks), stocks.months)


@remembered
def _from_medians(stocks: Stocks) -> np.ndarray:
    frame = pd.DataFrame(normalised(stocks))
    return _with_aggregates(frame.fillna(frame.median()).fillna(0).to_numpy(np.float32), stocks.months)


class _Record(NamedTuple):
    """For each feature in one period: rows · correlation, and the mean of Spearman and NDCG for either sign."""

    covariance: np.ndarray
    if_positive: np.ndarray
    if_negative: np.ndarray


@remembered
def _record(sample: Sample, features: Features) -> _Record:
    inputs, scorer = z_scores(sample.take(features)), sample.scorer
    ranks = ranks_of(inputs), ranks_of(-inputs)
    quality = [(scorer.spearman(each) + scorer.ndcg(each)) / 2 * inputs.any(0) for each in ranks]
    return _Record(sample.normalised @ inputs, *quality)


def stable_features(samples: Sequence[Sample], features: Features, gap: int) -> np.ndarray:
    """The features that pass the sign and single-feature filters, best first; if none does, the best one.

    Every sample checks the samples that end a gap before it. A one-feature model ranks by the sign of its slope.
    """
    records = [_record(sample, features) for sample in samples]
    covariances = np.array([record.covariance for record in records])
    flips, quality = [], []
    for position in range(min(gap + 1, len(records) - 1), len(records)):
        earlier, record = covariances[: max(1, position - gap)], records[position]
        flips.append(earlier[-RECENT:].sum(0) * record.covariance <= 0)
        quality.append(np.where(earlier.sum(0) > 0, record.if_positive, record.if_negative))
    mean_quality = np.mean(quality, axis=0)
    order = np.argsort(-mean_quality, kind="stable")
    passed = (np.mean(flips, axis=0) <= MOST_FLIPS) & (mean_quality > 0)
    return order[passed[order]] if passed.any() else order[:1]


def uncorrelated(inputs: np.ndarray) -> np.ndarray:
    """The positions of the columns whose correlation with every earlier column is below 0.8 in size."""
    scaled = z_scores(inputs)
    return np.flatnonzero(~np.tril(np.abs(scaled.T @ scaled) >= MOST_CORRELATION * len(scaled), -1).any(1))


def _model(config: RankConfig) -> Any:
    return {
        "svr": LinearSVR(C=0.01, tol=1e-2, max_iter=20_000, random_state=config.seed),
        "linear": LinearRegression(),
        "ridge": Ridge(),
        "ridge_cv": RidgeCV(np.logspace(-1, 5, 7)),
        "bayesian_ridge": BayesianRidge(),
        "huber": HuberRegressor(max_iter=1000),
    }[config.stable_svr.model]
