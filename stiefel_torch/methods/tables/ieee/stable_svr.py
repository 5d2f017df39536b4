"""Section VII of the paper (Wei-Kai Liu): a linear model on the aggregates whose sign is stable."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.linear_model import BayesianRidge, HuberRegressor, LinearRegression, Ridge, RidgeCV
from sklearn.svm import LinearSVR

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import Features, by_month, z_scored, zero_filled
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.cross_section import demean, places, unit
from stiefel_torch.methods.tables.base import RankingMethod, Sample, TrainingData
from stiefel_torch.methods.tables.metrics import ndcg, spearman

RECENT = 10  # periods whose correlation should have the next period's sign
MOST_FLIPS = 1 / 3  # the paper allows 10 in 30 periods
MOST_CORRELATION = 0.8  # the paper's
TOP, HUBER_TOP = 26, 24  # the numbers of features in the paper's Table VI


class StableSvr(RankingMethod):
    def fit(self, data: TrainingData) -> Self:
        settings = self.config.stable_svr
        self.features = _from_zeros if settings.model == "svr" else _from_medians
        order = stable_features(data.labelled, self.features, data.gap)
        periods = [self.features(sample.stocks)[:, order][sample.rows] for sample in data.history]
        kept = uncorrelated(periods)[: settings.top or (HUBER_TOP if settings.model == "huber" else TOP)]
        inputs = np.vstack([period[:, kept] for period in periods], dtype=float)
        self.model = _model(self.config).fit(inputs, np.concatenate([sample.normalised for sample in data.history]))
        self.chosen, self.choice = order[kept], f"{len(kept)} features"
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return self.model.predict(self.features(data)[:, self.chosen])


def aggregates(monthly: np.ndarray) -> np.ndarray:
    """The 13 summaries of the paper's Table IV: (stocks, variables, months) to (stocks, 13 · variables)."""
    steps = np.diff(monthly)
    summaries = (np.mean, np.median, np.std, np.max, np.min)
    changes = [monthly[..., -1] - monthly[..., 0], steps[..., -1], np.ptp(monthly, axis=-1)]
    return np.hstack([*(f(monthly, axis=-1) for f in summaries), *changes, *(f(steps, axis=-1) for f in summaries)])


def _with_aggregates(values: np.ndarray, months: int) -> np.ndarray:
    return np.hstack([values, aggregates(by_month(values, months))]) if months > 1 else values


@shared
def _from_zeros(stocks: Stocks) -> np.ndarray:
    return _with_aggregates(zero_filled(stocks), stocks.months)


@shared
def _from_medians(stocks: Stocks) -> np.ndarray:
    frame = pd.DataFrame(zero_filled(stocks)).mask(np.isnan(stocks.values))
    return _with_aggregates(frame.fillna(frame.median()).fillna(0).to_numpy(np.float32), stocks.months)


class _Record(NamedTuple):
    """For each feature in one period: rows · correlation, and the mean of Spearman and NDCG for either sign."""

    covariance: np.ndarray
    if_positive: np.ndarray
    if_negative: np.ndarray


@shared
def _record(sample: Sample, features: Features) -> _Record:
    inputs = z_scored(sample.take(features)).T  # (features, rows)

    def quality(order: np.ndarray) -> np.ndarray:
        return (spearman(order, sample.ranks) + ndcg(order, sample.normalised)) / 2 * inputs.any(1)

    highest_first = places(inputs)
    return _Record(inputs @ sample.normalised, quality(highest_first), quality(len(sample.rows) + 1 - highest_first))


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


def uncorrelated(periods: Sequence[np.ndarray]) -> np.ndarray:
    """The positions of the columns whose mean correlation over the `periods` with each earlier one is within ±0.8."""
    total = np.zeros((periods[0].shape[1],) * 2)
    for inputs in periods:
        directions = unit(demean(inputs.T))
        total += directions @ directions.T
    return np.flatnonzero(~np.tril(np.abs(total) >= MOST_CORRELATION * len(periods), -1).any(1))


def _model(config: RankConfig) -> Any:
    return {
        "svr": LinearSVR(C=0.01, tol=1e-2, max_iter=20_000, random_state=config.seed),
        "linear": LinearRegression(),
        "ridge": Ridge(),
        "ridge_cv": RidgeCV(np.logspace(-1, 5, 7)),
        "bayesian_ridge": BayesianRidge(),
        "huber": HuberRegressor(max_iter=1000),
    }[config.stable_svr.model]
