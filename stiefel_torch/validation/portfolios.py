"""Quantile and long-short portfolios. Arrays are (periods, stocks), with NaN for missing.

Row t of the scores is known before period t starts, and row t of the returns is earned during it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stiefel_torch.validation.significance import Estimate, estimate

BASIS_POINT = 1e-4
FULL_TURNOVER = 4.0  # the value traded when both sides are closed and opened anew


class Quantiles:
    """Equal-weighted portfolios of the stocks that could be traded when each period began.

    Those have a score, and a return in the period just ended. Each quantile holds exactly its share of them: stocks on
    a boundary, and all that tie with them, are split alike between its two sides. A period with fewer such stocks than
    quantiles holds nothing.
    """

    def __init__(self, scores: np.ndarray, returns: np.ndarray, count: int) -> None:
        open_to_trade = ~np.isnan(scores)
        open_to_trade[1:] &= ~np.isnan(returns[:-1])
        self.stocks = open_to_trade.sum(1)
        self._scores = np.where(open_to_trade & (self.stocks >= count)[:, None], scores, np.nan)
        self._ordered = np.sort(self._scores, axis=1)
        self._returns, self._count = returns, count

    def long_short(self) -> np.ndarray:
        """Weights that are long 1 in the top quantile and short 1 in the bottom one. A stock in both is netted."""
        return self._tail(1, top=True) - self._tail(1)

    def excess_returns(self) -> np.ndarray:
        """(periods, quantiles), lowest scores first: each one's return less the mean of them all."""
        earned = np.where(np.isnan(self._returns), 0.0, self._returns)
        running = [np.einsum("ts,ts->t", self._tail(size), earned) for size in range(1, self._count + 1)]
        each = np.diff(running, axis=0, prepend=0.0).T
        return (each - each.mean(1, keepdims=True)).round(14)  # identical portfolios differ by rounding alone

    def _tail(self, size: int, top: bool = False) -> np.ndarray:
        """The summed weights of the `size` lowest quantiles, or of the highest."""
        stocks = np.maximum(self.stocks, 1)[:, None]
        last = (size * stocks - 1) // self._count
        boundary = np.take_along_axis(self._ordered, stocks - 1 - last if top else last, axis=1)
        inside, tied = self._scores > boundary if top else self._scores < boundary, self._scores == boundary
        weight = self._count / stocks
        left = size - inside.sum(1, keepdims=True) * weight
        return np.where(tied, left / np.maximum(tied.sum(1, keepdims=True), 1), inside * weight)


def one_period_late(scores: np.ndarray) -> np.ndarray:
    """The scores as a trader has them who acts a period after they are known."""
    return np.vstack([np.full_like(scores[:1], np.nan), scores[:-1]])


class Book(NamedTuple):
    """Each period's return before costs, and the value traded at its start, as shares of a constant capital."""

    gross: np.ndarray
    traded: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, returns: np.ndarray) -> Self:
        """Hold `weights`, starting from cash. A held stock with no return earns zero.

        traded[t] = Σ |weights[t] - weights[t - 1] · (1 + returns[t - 1])|
        """
        gains = np.where(np.isnan(returns), 0.0, weights * returns)
        trades = weights.copy()
        trades[1:] -= weights[:-1]
        trades[1:] -= gains[:-1]
        return cls(gains.sum(1), np.abs(trades, out=trades).sum(1))

    def net(self, cost_bps: float) -> np.ndarray:
        return self.gross - cost_bps * BASIS_POINT * self.traded

    @property
    def turnover(self) -> np.ndarray:
        """The share of each side that is replaced."""
        return self.traded / FULL_TURNOVER

    @property
    def break_even_bps(self) -> float | None:
        """The cost at which the net return is zero; None if nothing is earned before costs."""
        return float(self.gross.sum() / self.traded.sum() / BASIS_POINT) if self.gross.sum() > 0 else None


@dataclass(frozen=True)
class Performance:
    """A series of returns in yearly terms. They are summed and not compounded, since the capital is constant."""

    yearly: Estimate
    volatility: float
    sharpe: float | None
    drawdown: float

    @classmethod
    def of(cls, returns: np.ndarray, periods_per_year: float) -> Self:
        yearly, root = estimate(returns * periods_per_year), periods_per_year**0.5
        curve = np.cumsum(np.append(0.0, returns))
        sharpe = None if yearly.information_ratio is None else yearly.information_ratio * root
        return cls(
            yearly, float(returns.std(ddof=1)) * root, sharpe, float((np.maximum.accumulate(curve) - curve).max())
        )


def unpriced_share(weights: np.ndarray, returns: np.ndarray) -> float:
    """The share of all positions, by value, whose return is missing."""
    sizes = np.abs(weights)
    return float(sizes.sum(where=np.isnan(returns)) / sizes.sum())


def largest_gains(weights: np.ndarray, returns: np.ndarray, count: int) -> list[tuple[int, int]]:
    """The (period, stock) of the positions that gained or lost most in one period, largest first."""
    sizes = np.abs(np.where(np.isnan(returns), 0.0, weights * returns))
    floor = np.sort(sizes.max(1))[-count:][0]
    periods, stocks = np.nonzero((sizes >= floor) & (sizes > 0))
    order = np.argsort(-sizes[periods, stocks], kind="stable")[:count]
    return list(zip(periods[order].tolist(), stocks[order].tolist(), strict=True))
