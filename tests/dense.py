"""Slow, plain references: every lag written out, and loops over days."""

import numpy as np
import pandas as pd
import torch

from stiefel_torch.data.panel import panel_from_returns


def lag_tensor(returns, depth):
    """(stocks, days - depth, depth), with zeros for missing lags; entry k is the return k + 1 days back."""
    returns = torch.as_tensor(returns).nan_to_num()
    return torch.stack([returns[:, depth - 1 - k : returns.shape[1] - 1 - k] for k in range(depth)], -1)


def daily_cosines(returns, weights, horizon=1, min_history=0.5, centred=False):
    returns, weights = torch.as_tensor(returns), torch.as_tensor(weights)
    depth = len(weights)
    predicted = lag_tensor(returns, depth) @ weights
    cosines = []
    for day in range(depth, returns.shape[1] - horizon + 1):
        target = returns[:, day : day + horizon].sum(1)
        history = (~returns[:, day - depth : day].isnan()).sum(1)
        keep = ~target.isnan() & (history >= max(1, min_history * depth))
        target, signal = target[keep], predicted[keep, day - depth]
        if centred:
            target, signal = target - target.mean(), signal - signal.mean()
        if keep.sum() > 1 and target.any():
            cosines.append(signal @ target / signal.norm() / target.norm() if signal.any() else signal.sum() * 0)
    return torch.stack(cosines)


def mean_cosine(*arguments, **options):
    return daily_cosines(*arguments, **options).mean()


def noise(stocks, days, seed=0, missing=0.0):
    generator = np.random.default_rng(seed)
    returns = 0.01 * generator.standard_normal((stocks, days))
    returns[generator.random(returns.shape) < missing] = np.nan
    return torch.from_numpy(returns)


def planted(weights, stocks, days, seed=0):
    """Noise in which each return also gets the filter `weights` of the earlier ones."""
    returns, depth = noise(stocks, days, seed).numpy(), len(weights)
    for day in range(depth, days):
        returns[:, day] += returns[:, day - depth : day][:, ::-1] @ weights
    return torch.from_numpy(returns)


def panel(returns):
    """A panel of `returns` (stocks, days), with no checks and no marks."""
    return panel_from_returns(pd.DataFrame(np.asarray(returns).T), "a test", "frame")
