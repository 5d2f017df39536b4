"""A statistical risk model, made from earlier rows only. Arrays are float32, (periods, stocks)."""

import numpy as np
import torch

from stiefel_torch.data.panel import Panel
from stiefel_torch.maths.components import noise_edge, principal_components
from stiefel_torch.maths.cross_section import mean

# The usual choices for daily data. On three markets, windows of 125 and 500 did worse, and faster refreshes no better.
_WINDOW = 250  # rows from which correlations are estimated
_REFRESH = 63  # rows between estimates
_HALF_LIFE = 40  # of the mean absolute return

_VOLATILITY_RANGE = (0.5, 3.0)  # over the median stock's, so that a stale price cannot attract the whole book
_LARGEST_MOVE = 4.0  # in mean absolute returns, so that a wrong price cannot pass for a factor
_LARGEST_RETURN = 1.0


class RiskModel:
    """Σ = D (I + Σ_k (λ_k - 1) v_k v_k') D, for returns less the market's.

    D holds each stock's volatility. λ_k and v_k are the eigenvalues and vectors of the recent correlation matrix that
    lie above what noise alone would give (Laloux, Cizeau, Bouchaud and Potters, 1999).

    Attributes:
        volatility: (dates + 1, stocks), over the median member's. Row t is made from the rows before t.
        excess: (dates, stocks): returns less the members' mean, with outliers pulled in and zero for missing.
    """

    def __init__(self, panel: Panel) -> None:
        returns = np.clip(panel.returns.to_numpy(), -_LARGEST_RETURN, _LARGEST_RETURN).astype(np.float32, order="C")
        priced = ~np.isnan(returns)
        self._members = priced if panel.members is None else priced & panel.members
        np.nan_to_num(returns, copy=False)
        self.excess = (returns - mean(returns, self._members)) * priced

        self.volatility = np.ones((len(returns) + 1, returns.shape[1]), np.float32)
        self._moves = np.zeros_like(returns)  # in units of each stock's volatility
        total, weight = np.zeros((2, returns.shape[1]), np.float32)
        decay = 0.5 ** (1 / _HALF_LIFE)
        for row, excess in enumerate(self.excess):
            total = decay * total + np.abs(excess)
            weight = decay * weight + priced[row]
            size = np.maximum(total / np.maximum(weight, 1e-30), 1e-9)
            self._moves[row] = np.clip(excess / size, -_LARGEST_MOVE, _LARGEST_MOVE)
            excess[:] = self._moves[row] * size
            if len(members := np.sort(size[self._members[row]])):
                self.volatility[row + 1] = size / members[len(members) // 2]
        np.clip(self.volatility, *_VOLATILITY_RANGE, out=self.volatility)

    def best_book(self, signal: np.ndarray) -> np.ndarray:
        """Σ⁻¹μ for the last rows, up to scale, where μ is volatility times `signal` (Grinold, 1994)."""
        first = len(self.volatility) - len(signal)
        book = signal.copy()
        for start in range(max(first // _REFRESH, 1) * _REFRESH, len(self.volatility), _REFRESH):
            block = book[max(start - first, 0) : start - first + _REFRESH]
            if block.any():
                loadings, variances = self._factors(start)
                block -= (block @ loadings.T * (1 - 1 / variances)) @ loadings
        return book / self.volatility[first:]

    def _factors(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The members' factors before `row`, as (factors, stocks) with loadings for all stocks, and their variances."""
        moves = self._moves[max(row - _WINDOW, 0) : row]
        recent_members = self._members[max(row - _REFRESH, 0) : row].any(0)
        members = moves[:, recent_members]
        if not members.any():
            return moves[:0], np.ones(0, np.float32)
        scale = np.sqrt(np.square(members).sum(0).mean())  # so that the mean eigenvalue is one
        eigenvalues, vectors = principal_components(torch.from_numpy(members / scale))
        is_shared = eigenvalues > noise_edge(*members.shape)
        variances = eigenvalues[is_shared].numpy()
        factor_returns = members @ vectors[:, is_shared].numpy()
        # A regression on the factors' returns gives loadings to the stocks outside the universe too.
        return factor_returns.T @ moves / (scale**2 * variances[:, None]), variances
