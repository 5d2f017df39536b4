"""Section VI of the paper (Kirill Romanov): ridges on four scenarios of features, over several windows."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from stiefel_torch.data.tables.table import Stocks, standard_ranks
from stiefel_torch.inputs.features import averages, by_month, percentiles, zero_filled
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.ridge import NormalEquations, pooled
from stiefel_torch.methods.tables.base import RankingMethod, Sample, Samples, TrainingData, mean_spearman
from stiefel_torch.methods.tables.ieee.search import toggle_search

SCENARIOS = ("grouped", "technical", "synthetic", "pca")
WINDOWS = (2, 4, 8, 16, None)  # the paper gives neither its windows nor its alphas
ALPHAS = np.logspace(1, 5, 5)
EXPLAINED = 0.99  # the paper's
_SEARCH_ALPHA = 1e3  # the middle one serves until alpha is tuned
_PAIRED = 16  # variables whose pairs are combined; all pairs of 70 would make 4,830 features
_SPAN, _INDICATORS = 3, 4  # the periods that an indicator looks back, and how many indicators `technical` makes


class Candidate(NamedTuple):
    """A scenario's best model. `basis` gives its features as combinations of `Columns`."""

    quality: float
    scenario: str
    window: int | None
    basis: np.ndarray
    alpha: float


class LinearScenarios(RankingMethod):
    seconds = 0.3

    def fit(self, data: TrainingData) -> Self:
        fit, checks = data.selection(self.config.windows.validation)
        self.columns = Columns(data, fit)
        candidates = [best_model(self.columns, scenario, fit, checks) for scenario in SCENARIOS]
        best = max(candidates, key=lambda candidate: candidate.quality)
        equations = self.columns.equations(data.history[-(best.window or 0) :]).in_basis(best.basis)
        self.weights = best.basis @ equations.ridge(best.alpha)
        features = best.basis.shape[1]
        self.choice = f"{best.scenario}, window {best.window or 'all'}, {features} features, alpha {best.alpha:g}"
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return self.columns.of(data) @ self.weights


def best_model(columns: "Columns", scenario: str, fit: Samples, checks: Samples) -> Candidate:
    """The paper's steps 1 to 3, each by the Spearman on `checks`: the window, the features, and then alpha."""
    basis, groups = columns.basis(scenario, fit)
    inputs = [columns.of(check.stocks)[check.rows] @ basis for check in checks]
    windows = [window for window in WINDOWS if window is None or window < len(fit)]
    equations = {window: columns.equations(fit[-(window or 0) :]).in_basis(basis) for window in windows}

    def quality(window: int | None, chosen: np.ndarray, alpha: float = _SEARCH_ALPHA) -> float:
        weights = np.zeros(len(groups))
        weights[chosen[groups]] = equations[window].among(chosen[groups]).ridge(alpha)
        return float(mean_spearman(checks, [rows @ weights for rows in inputs]))

    everything = np.ones(groups.max() + 1, bool)
    window = max(windows, key=lambda length: quality(length, everything))
    chosen = toggle_search(everything, range(len(everything)), lambda mask: quality(window, mask))
    alpha = max(ALPHAS, key=lambda penalty: quality(window, chosen, penalty))
    return Candidate(quality(window, chosen, alpha), scenario, window, basis[:, chosen[groups]], alpha)


@shared
def grouped(stocks: Stocks) -> np.ndarray:
    """Each variable's mean and standard deviation over the months, as values and as percentiles."""
    means = [averages(stocks), percentiles(stocks)]
    if stocks.months == 1:
        return np.hstack(means)
    spread = by_month(zero_filled(stocks), stocks.months).std(-1)
    return np.hstack([*means, spread, standard_ranks(spread)], dtype=np.float32)


def synthetic(means: np.ndarray) -> np.ndarray:
    """For each pair of columns a and b, the product a·b and the bounded ratio a / (1 + |b|)."""
    first, second = (means[:, side] for side in np.triu_indices(means.shape[1], 1))
    return np.hstack([first * second, first / (1 + np.abs(second))])


def technical(earlier: Sequence[Sample]) -> np.ndarray:
    """The moving average, exponential average, momentum and rate of change of earlier periods' mean return."""
    if not earlier:
        return np.zeros(_INDICATORS)
    means = pd.Series([sample.returns.mean() / sample.returns.std() for sample in earlier])
    before = means.iloc[max(0, len(means) - 1 - _SPAN)]
    momentum = means.iloc[-1] - before
    smooth = [means.iloc[-_SPAN:].mean(), means.ewm(span=_SPAN).mean().iloc[-1]]
    return np.array([*smooth, momentum, momentum / (1 + abs(before))])


class Columns:
    """One matrix for all the scenarios: a constant, then grouped, technical and synthetic features."""

    def __init__(self, data: TrainingData, fit: Samples) -> None:
        strength = np.abs(np.sum([sample.ranks @ sample.take(averages) for sample in fit], axis=0))
        self._paired = np.sort(np.argsort(-strength, kind="stable")[:_PAIRED])
        self._data, self._variables, self._grouped = data, len(strength), grouped(fit[0].stocks).shape[1]
        self._equations = cache(
            lambda sample: NormalEquations.of(self.of(sample.stocks)[sample.rows], sample.normalised)
        )

    def of(self, stocks: Stocks) -> np.ndarray:
        earlier = [sample for sample in self._data.history if sample.stocks.number < stocks.number - self._data.gap]
        ones = np.ones((len(stocks.values), 1))
        pairs = synthetic(averages(stocks)[:, self._paired])
        return np.hstack([ones, grouped(stocks), ones * technical(earlier), pairs])

    def equations(self, samples: Samples) -> NormalEquations:
        """Of the centred columns, which stands for an intercept."""
        whole = pooled(map(self._equations, samples))
        sums = whole.gram[0]
        return NormalEquations(whole.gram - np.outer(sums, sums) / whole.rows, whole.cross, whole.rows)

    def basis(self, scenario: str, fit: Samples) -> tuple[np.ndarray, np.ndarray]:
        """A scenario's features as combinations of the columns, and the group in which each is searched.

        A variable's grouped features make one group. The scenario's other features make up to 16 more.
        """
        start = 1 + self._grouped + _INDICATORS
        covariance = self.equations(fit).gram[start:, start:]
        indicators = np.eye(_INDICATORS)[:, : _INDICATORS * (scenario == "technical")]
        pairs = np.eye(len(covariance))[:, : len(covariance) * (scenario == "synthetic")]
        if scenario == "pca":
            pairs = principal_axes(covariance)
        others = indicators.shape[1] + pairs.shape[1]
        further = np.arange(others) * min(others, _PAIRED) // max(others, 1)
        groups = np.concatenate([np.arange(self._grouped) % self._variables, self._variables + further])
        return block_diag(np.empty((1, 0)), np.eye(self._grouped), indicators, pairs), groups


def principal_axes(covariance: np.ndarray) -> np.ndarray:
    """The fewest leading eigenvectors, as columns, that explain 99% of the variance."""
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(covariance))
    return axes[:, : np.searchsorted(np.cumsum(variances), EXPLAINED * variances.sum()) + 1]
