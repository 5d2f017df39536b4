"""A statistical risk model for returns less the market's. What it says of a row is made from the year before it."""

from typing import NamedTuple

import numpy as np
import torch

from stiefel_torch.maths.components import noise_edge, principal_components
from stiefel_torch.maths.cross_section import mean, reciprocal
from stiefel_torch.maths.time_series import trailing_sum

WINDOW = 225  # rows from which correlations are estimated; with the month since, they fit in a year
_VOLATILITY_ROWS = (21, 63, 126)  # their mean weighs recent moves most
_SIZE_TO_VOLATILITY = 1.4  # the standard deviation of daily returns over their mean size; 1.25 if they were normal
_VOLATILITY_RANGE = (0.5, 3.0)  # over the median stock's, so that a stale price cannot attract the whole book
_LEAST_VOLATILITY = 1e-6
_LARGEST_MOVE = 8.0  # times the mean size of that period's moves, so that a wrong price cannot pass for risk
_LEAST_SPECIFIC = 0.2  # the share of a stock's variance that counts as its own, even if it is listed twice


class Risk(NamedTuple):
    """One period's covariance: that of the `loadings` (factors, stocks), plus each stock's `specific` variance."""

    loadings: np.ndarray
    specific: np.ndarray

    def variance(self, weights: np.ndarray) -> float:
        return float(np.square(self.loadings @ weights).sum() + self.specific @ np.square(weights))


class RiskModel:
    """Recent volatilities, and the principal components that stand out from noise (Laloux and others, 1999).

    Args:
        returns: (rows, stocks), with NaN for missing.
        members: Who is in the universe in each row.

    Attributes:
        excess: (rows, stocks): the returns less the members' mean, with outliers pulled in and zero for missing.
        volatility: That of `excess`. Row t is made from the rows before t.
    """

    def __init__(self, returns: np.ndarray, members: np.ndarray) -> None:
        self._priced = ~np.isnan(returns)
        self._members = members & self._priced
        returns = np.nan_to_num(returns)
        excess = (returns - mean(returns, self._members)) * self._priced
        largest = _LARGEST_MOVE * mean(np.abs(excess), self._members)
        self.excess = excess.clip(-largest, largest)
        self.volatility = self._volatility()
        self._correlations: dict[int, Risk] = {}

    def at(self, row: int, estimated_at: int, stocks: np.ndarray) -> Risk:
        """That of some `stocks`, from the volatilities before `row` and the correlations before `estimated_at`."""
        if estimated_at not in self._correlations:
            self._correlations[estimated_at] = self._correlations_before(estimated_at)
        loadings, specific = self._correlations[estimated_at]
        volatility = self.volatility[row, stocks].astype(float)
        return Risk(loadings[:, stocks] * volatility, specific[stocks] * np.square(volatility))

    def _volatility(self) -> np.ndarray:
        sizes, priced = np.abs(self.excess, dtype=float), self._priced.astype(np.float32)
        total, periods = np.zeros((2, *sizes.shape))
        for rows in _VOLATILITY_ROWS:
            total += trailing_sum(sizes, rows) / rows
            periods += trailing_sum(priced, rows) / rows
        volatility = np.full(sizes.shape, _LEAST_VOLATILITY, np.float32)
        volatility[1:] = _SIZE_TO_VOLATILITY * (total * reciprocal(periods))[:-1]
        for stocks, members, is_known in zip(volatility[1:], self._members, periods > 0.5, strict=False):
            usual = max(np.median(stocks[members]) if members.any() else 0, _LEAST_VOLATILITY)
            np.maximum(stocks, usual, out=stocks, where=~is_known)  # a few returns may happen to be small
            stocks.clip(usual * _VOLATILITY_RANGE[0], usual * _VOLATILITY_RANGE[1], out=stocks)
        return volatility

    def _correlations_before(self, row: int) -> Risk:
        window = slice(max(row - WINDOW, 0), row)
        moves = self.excess[window] * reciprocal(np.linalg.norm(self.excess[window], axis=0))
        members = moves[:, self._members[max(row - _VOLATILITY_ROWS[0], 0) : row].any(0)]
        if not members.any():
            return Risk(np.zeros((0, moves.shape[1])), np.ones(moves.shape[1]))
        eigenvalues, vectors = (part.numpy() for part in principal_components(torch.from_numpy(members)))
        is_shared = eigenvalues > noise_edge(*members.shape)
        factor_returns = members @ vectors[:, is_shared] / np.sqrt(eigenvalues[is_shared])
        # A regression on the factors' returns gives loadings to the stocks outside the universe too.
        loadings = (factor_returns.T @ moves).astype(float)
        return Risk(loadings, np.maximum(1 - np.square(loadings).sum(0), _LEAST_SPECIFIC))
