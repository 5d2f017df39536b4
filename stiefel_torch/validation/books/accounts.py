"""What a book's positions earn and cost, period by period and in yearly terms."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stiefel_torch.validation.books.market import Market
from stiefel_torch.validation.books.weights import by_blocks
from stiefel_torch.validation.significance import Estimate, estimate

BASIS_POINT = 1e-4
_ROUNDING = 1e-6  # of float32: a book that only drifts seems to trade less than this


@dataclass(frozen=True)
class Account:
    """A book's series, as shares of a constant capital of 1.

    Attributes:
        gross: Each period's return before costs under each treatment; for a long-only book, less the universe's mean.
        traded: The value traded at the start of each period.
        fee: What borrowing the short positions costs in each period.
        turnover: The share of the book that is replaced in each period.
    """

    gross: dict[str, np.ndarray]
    traded: np.ndarray
    fee: np.ndarray
    turnover: np.ndarray

    @classmethod
    def of(cls, positions: np.ndarray, market: Market, long_only: bool = False, span: int = 1) -> Self:
        """gross[t] = Σ p[t] · r[t], and traded[t] = Σ |p[t] - p[t - 1] · (1 + r[t - 1])|, starting from cash.

        Where each return spans `span` periods, as a table's labels may, that many books share the capital in turn.
        """
        gross = market.earnings(positions)
        if long_only:
            gross = {name: each - positions.sum(1) * market.mean_returns[name] for name, each in gross.items()}
        traded = _traded(positions, market, span) / span
        fee = np.zeros(len(positions))
        if market.book.borrow_bps:
            short = by_blocks(lambda block: -np.minimum(block, 0).sum(1), positions)
            fee += short * (market.book.borrow_bps * BASIS_POINT / market.periods_per_year)
        sides = 1 if long_only else 2
        return cls({name: each / span for name, each in gross.items()}, traded, fee, traded / (2 * sides))

    def net(self, treatment: str, cost_bps: float) -> np.ndarray:
        """Each period's return after trading costs and the borrowing fee."""
        return self.gross[treatment] - self.fee - cost_bps * BASIS_POINT * self.traded

    def break_even_bps(self, treatment: str) -> float | None:
        """The cost at which the net return is zero; None if nothing is earned even without one."""
        earned = self.net(treatment, 0).sum()
        return float(earned / self.traded.sum() / BASIS_POINT) if earned > 0 and self.traded.any() else None


def performance(returns: np.ndarray, periods_per_year: float, holding: int) -> dict[str, float | None]:
    """A series of returns in yearly terms. They are summed and not compounded, since the capital is constant.

    The 95% intervals are Newey and West's (1987), with lags that cover `holding`. The Sharpe ratio's is the yearly
    return's over the volatility.
    """
    yearly = estimate(returns * periods_per_year, holding)
    later_half = estimate(returns[len(returns) // 2 :] * periods_per_year, holding)
    volatility = float(returns.std(ddof=1)) * periods_per_year**0.5 if len(returns) > 1 else None
    earned = with_interval("yearly_return", yearly)
    sharpe = {
        name.replace("yearly_return", "sharpe"): value / volatility if volatility and value is not None else None
        for name, value in earned.items()
    }
    curve = np.cumsum(np.append(0.0, returns))
    risk = {"volatility": volatility, "drawdown": float((np.maximum.accumulate(curve) - curve).max())}
    return earned | sharpe | risk | with_interval("later_half", later_half)


def with_interval(name: str, figure: Estimate) -> dict[str, float | None]:
    """A table's three columns for a mean and its interval."""
    return {name: figure.mean, f"{name}_low": figure.low, f"{name}_high": figure.high}


def _traded(positions: np.ndarray, market: Market, span: int) -> np.ndarray:
    def value(new: np.ndarray, old: np.ndarray, returns: np.ndarray) -> np.ndarray:
        drifted = old + old * returns
        if market.labels and not market.labels.linked:
            return np.abs(new).sum(1) + np.abs(drifted).sum(1)
        return np.einsum("ts->t", np.abs(new - drifted))

    opening = np.abs(positions[:span]).sum(1, dtype=float)
    traded = np.r_[opening, by_blocks(value, positions[span:], positions[:-span], market.returns[:-span])]
    return np.where(traded < _ROUNDING, 0, traded)
