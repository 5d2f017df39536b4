"""Well-known filters (depth,), in which entry k weighs the return k + 1 days back."""

import torch
from torch import Tensor

from stiefel_torch.methods.baselines.statistics import LagStatistics


def autoregression(statistics: LagStatistics, order: int = 10) -> Tensor:
    """Least squares on the nearest lags."""
    return _fitted(statistics, torch.eye(statistics.depth, min(order, statistics.depth)))


def mean_and_momentum(statistics: LagStatistics) -> Tensor:
    """Least squares on the mean of the last 5 returns, and on the mean of those more than 20 days back."""
    lag = torch.arange(statistics.depth)
    spans = torch.stack([lag < 5, lag >= 20], 1)
    return _fitted(statistics, spans[:, spans.any(0)])


def ridge(statistics: LagStatistics, strength: float | str = "auto") -> Tensor:
    """Ridge on all lags. `strength` is in units of the mean of XᵀX's diagonal; "auto" is by marginal likelihood."""
    values, vectors = torch.linalg.eigh(statistics.gram)
    size = values.mean().clamp_min(1e-300)
    values, cross = values.clamp_min(1e-14 * size), statistics.cross @ vectors
    if not isinstance(strength, str):
        return vectors @ (cross / (values + strength * size))
    penalties = size * torch.logspace(-3, 3, 25).to(values)[:, None]
    unexplained = statistics.targets.square().sum() - (cross**2 / (values + penalties)).sum(1)
    deviance = statistics.count * unexplained.clamp_min(1e-300).log() + (values / penalties).log1p().sum(1)
    return vectors @ (cross / (values + penalties[deviance.argmin()]))


def reversal(depth: int) -> Tensor:
    """Minus the last return."""
    return -torch.eye(1, depth, dtype=torch.float64)[0]


def fading_reversal(depth: int) -> Tensor:
    """w_k = -1 / k."""
    return -1 / torch.arange(1, depth + 1, dtype=torch.float64)


def _fitted(statistics: LagStatistics, spans: Tensor) -> Tensor:
    spans = spans.to(statistics.cross)
    return spans @ statistics.least_squares(spans)
