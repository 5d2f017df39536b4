"""What a book's positions earn and cost, period by period and in yearly terms."""

from typing import NamedTuple

import numpy as np

from stiefel_torch.validation.books.market import Market
from stiefel_torch.validation.books.weights import by_blocks
from stiefel_torch.validation.significance import Estimate, estimate

BASIS_POINT = 1e-4
_ROUNDING = 1e-6  # of float32: a book that only drifts seems to trade less than this


class Account(NamedTuple):
    """A book's series under one treatment of doubtful values, as shares of a constant capital of 1.

    Attributes:
        gross: Each period's return before costs; for a long-only book, less the universe's mean.
        traded: The value traded at the start of each period.
        fee: What borrowing the short positions costs in each period.
        turnover: The share of the book that is replaced in each period.
    """

    gross: np.ndarray
    traded: np.ndarray
    fee: np.ndarray
    turnover: np.ndarray

    def net(self, cost_bps: float) -> np.ndarray:
        """Each period's return after trading costs and the borrowing fee."""
        return self.gross - self.fee - cost_bps * BASIS_POINT * self.traded

    @property
    def break_even_bps(self) -> float | None:
        """The cost at which the net return is zero; None if nothing is earned even without one."""
        earned = self.net(0).sum()
        return float(earned / self.traded.sum() / BASIS_POINT) if earned > 0 and self.traded.any() else None


def accounts_of(positions: np.ndarray, market: Market, long_only: bool = False, span: int = 1) -> dict[str, Account]:
    """Under each treatment, gross[t] = Σ p[t] · r[t] and traded[t] = Σ |p[t] - p[t - 1] · (1 + r[t - 1])|, from cash.

    Where each return spans `span` periods, as a table's labels may, that many books share the capital in turn.
    """
    fee = np.zeros(len(positions))
    if market.book.borrow_bps:
        short = by_blocks(lambda block: -np.minimum(block, 0).sum(1), positions)
        fee += short * (market.book.borrow_bps * BASIS_POINT / market.periods_per_year)
    invested, sides = (positions.sum(1), 1) if long_only else (None, 2)
    values_traded, found = _traded(positions, market, span), {}
    for name, gross in market.earnings(positions).items():
        if invested is not None:
            gross -= invested * market.mean_returns[name]
        traded = values_traded[name] / span
        found[name] = Account(gross / span, traded, fee, traded / (2 * sides))
    return found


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


def _traded(positions: np.ndarray, market: Market, span: int) -> dict[str, np.ndarray]:
    def trades(new: np.ndarray, old: np.ndarray, returns: np.ndarray) -> np.ndarray:
        drifted = old + old * returns
        return np.abs(new) + np.abs(drifted) if market.labels and not market.labels.linked else np.abs(new - drifted)

    opening = np.abs(positions[:span]).sum(1, dtype=float)
    arrays = positions[span:], positions[:-span], market.sound_returns[:-span]
    sound = np.r_[opening, by_blocks(lambda *blocks: np.einsum("ts->t", trades(*blocks)), *arrays)]
    found = {}
    for name, (rows, columns, returns) in market.doubtful.items():
        followed = rows < len(positions) - span
        rows, columns, returns = rows[followed], columns[followed], returns[followed]
        new, old = positions[rows + span, columns], positions[rows, columns]
        traded = sound + np.bincount(rows + span, trades(new, old, returns) - trades(new, old, 0 * returns), len(sound))
        found[name] = np.where(traded < _ROUNDING, 0, traded)
    return found
