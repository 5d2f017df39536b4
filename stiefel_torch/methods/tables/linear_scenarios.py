"""Section VI of the paper (Kirill Romanov): ridges on four scenarios of features, over several windows."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.periods import period_order
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import averages, by_month, centred_ranks, percentiles, zero_filled
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.methods.tables.moments import Moments, rank_moments, total
from stiefel_torch.methods.tables.problem import Prediction, Problem, Sample, mean_spearman

SCENARIOS = ("grouped", "technical", "synthetic", "pca")
WINDOWS = (2, 4, 8, 16, None)
ALPHAS = np.logspace(1, 5, 5)
EXPLAINED = 0.99
_PAIRED = 16  # variables whose pairs are combined; all pairs of 70 would make 4,830 features
_SPAN, _INDICATORS = 3, 4


def predict(problem: Problem, config: RankConfig) -> Prediction:
    fit, checks = problem.selection(config.windows.validation)
    columns = Columns(problem, fit)
    inputs = [columns.of(check.stocks)[check.rows] for check in checks]
    latest_first = list(accumulate(columns.moments(sample) for sample in reversed(fit)))
    quality = {}
    for window in [each for each in WINDOWS if each is None or each < len(fit)]:
        for scenario in SCENARIOS:
            weights = columns.ridges(latest_first[(window or 0) - 1], scenario)
            for position, value in enumerate(mean_spearman(checks, [each @ weights for each in inputs])):
                quality[window, scenario, position] = value
    window, scenario, position = max(quality, key=quality.__getitem__)
    weights = columns.ridges(total(map(columns.moments, problem.history[-(window or 0) :])), scenario)[:, position]
    choice = f"{scenario}, window {window or 'all'}, alpha {ALPHAS[position]:g}"
    return Prediction(columns.of(problem.stocks) @ weights, choice)


@remembered
def grouped(stocks: Stocks) -> np.ndarray:
    """Each variable's mean and standard deviation over the months, as values and as percentiles."""
    means = [averages(stocks), percentiles(stocks)]
    if stocks.months == 1:
        return np.hstack(means)
    spread = by_month(zero_filled(stocks), stocks.months).std(-1)
    return np.hstack([*means, spread, centred_ranks(spread)], dtype=np.float32)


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

    def __init__(self, problem: Problem, fit: Sequence[Sample]) -> None:
        strength = np.abs(total(rank_moments(sample, averages) for sample in fit).cross)
        self._paired = np.sort(np.argsort(-strength, kind="stable")[:_PAIRED])
        self._problem, self._grouped = problem, grouped(problem.stocks).shape[1]
        self._known: dict[Sample, Moments] = {}

    def of(self, stocks: Stocks) -> np.ndarray:
        earlier = [s for s in self._problem.history if period_order(s.stocks.period) < period_order(stocks.period)]
        if stocks is not self._problem.stocks:
            earlier = earlier[: max(0, len(earlier) - self._problem.gap)]
        ones = np.ones((len(stocks.values), 1))
        pairs = synthetic(averages(stocks)[:, self._paired])
        return np.hstack([ones, grouped(stocks), ones * technical(earlier), pairs])

    def moments(self, sample: Sample) -> Moments:
        if sample not in self._known:
            self._known[sample] = Moments.of(self.of(sample.stocks)[sample.rows], sample.normalised)
        return self._known[sample]

    def ridges(self, moments: Moments, scenario: str) -> np.ndarray:
        """A scenario's weights on all the columns, (columns, alphas). Centring stands for the intercept."""
        sums = moments.gram[0]
        gram = moments.gram - np.outer(sums, sums) / moments.rows
        basis = self._basis(gram, scenario)
        return basis @ Moments(basis.T @ gram @ basis, moments.cross @ basis, moments.rows).ridge_path(ALPHAS)

    def _basis(self, gram: np.ndarray, scenario: str) -> np.ndarray:
        """The scenario's features as combinations of the columns."""
        start = 1 + self._grouped + _INDICATORS
        indicators = np.eye(_INDICATORS)[:, : _INDICATORS * (scenario == "technical")]
        pairs = np.eye(len(gram) - start)[:, : len(gram) * (scenario == "synthetic")]
        if scenario == "pca":
            pairs = principal_axes(gram[start:, start:])
        return block_diag(np.empty((1, 0)), np.eye(self._grouped), indicators, pairs)


def principal_axes(covariance: np.ndarray) -> np.ndarray:
    """The fewest leading eigenvectors, as columns, that explain 99% of the variance."""
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(covariance))
    return axes[:, : np.searchsorted(np.cumsum(variances), EXPLAINED * variances.sum()) + 1]
