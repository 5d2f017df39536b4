"""Well-known filters, in which entry k weighs the return k + 1 days back."""

from typing import Self

import torch
from torch import Tensor

from stiefel_torch.config.run import TrainConfig
from stiefel_torch.data.panel import Panel
from stiefel_torch.methods.base import Watcher
from stiefel_torch.methods.baselines.statistics import LagStatistics, lag_statistics
from stiefel_torch.methods.filters import FilterMethod


class FilterBaseline(FilterMethod):
    """A filter for the first horizon, which may read the run's `[baseline]` table."""

    settings: TrainConfig


class Autoregression(FilterBaseline):
    """Least squares on the ten nearest lags."""

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        nearest = torch.eye(self.settings.depth, min(10, self.settings.depth))
        return self.with_filter(_least_squares(lag_statistics(data, self.settings), nearest))


class MeanAndMomentum(FilterBaseline):
    """The challenge's example: least squares on the mean of the last 5 returns, and of those over 20 days back."""

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        lag = torch.arange(self.settings.depth)
        spans = torch.stack([lag < 5, lag >= 20], 1)
        return self.with_filter(_least_squares(lag_statistics(data, self.settings), spans[:, spans.any(0)]))


class LagRidge(FilterBaseline):
    """Ridge on all lags. `baseline.ridge` is in units of the mean of XᵀX's diagonal."""

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        statistics, strength = lag_statistics(data, self.settings), self.settings.baseline.ridge
        values, vectors = torch.linalg.eigh(statistics.gram)
        size = values.mean().clamp_min(1e-300)
        values, cross = values.clamp_min(1e-14 * size), statistics.cross @ vectors
        if not isinstance(strength, str):
            return self.with_filter(vectors @ (cross / (values + strength * size)))
        # The penalty with the highest marginal likelihood (MacKay, 1992), the noise variance being profiled out.
        penalties = size * torch.logspace(-3, 3, 25).to(values)[:, None]
        unexplained = statistics.target_squares.sum() - (cross**2 / (values + penalties)).sum(1)
        deviance = statistics.count * unexplained.clamp_min(1e-300).log() + (values / penalties).log1p().sum(1)
        return self.with_filter(vectors @ (cross / (values + penalties[deviance.argmin()])))


class Reversal(FilterBaseline):
    """Minus the last return."""

    learns = False

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        return self.with_filter(-torch.eye(1, self.settings.depth, dtype=torch.float64)[0])


class FadingReversal(FilterBaseline):
    """w_k = -1 / k."""

    learns = False

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        return self.with_filter(-1 / torch.arange(1, self.settings.depth + 1, dtype=torch.float64))


def _least_squares(statistics: LagStatistics, spans: Tensor) -> Tensor:
    """The best filter among the combinations of the columns of `spans` (depth, factors)."""
    spans = spans.to(statistics.cross)
    return spans @ statistics.least_squares(spans)
