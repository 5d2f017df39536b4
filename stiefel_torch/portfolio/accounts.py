"""What a book's positions earn and cost in each period."""

from typing import NamedTuple

import numpy as np

from stiefel_torch.portfolio.market import BASIS_POINT, Market
from stiefel_torch.portfolio.weights import by_blocks

_ROUNDING = 1e-6  # of float32: a book that only drifts seems to trade less than this


class Account(NamedTuple):
    """A book's series under one treatment of doubtful values, as shares of a constant capital of 1.

    Attributes:
        gross: Each period's return before costs; for a long-only book, less the universe's mean.
        traded: The value traded at the start of each period.
        fee: What borrowing the short positions costs in each period.
        spread: What the trades pay in bid-ask spreads.
        turnover: The share of the book that is replaced in each period.
    """

    gross: np.ndarray
    traded: np.ndarray
    fee: np.ndarray
    spread: np.ndarray
    turnover: np.ndarray

    def net(self, cost_bps: float) -> np.ndarray:
        """Each period's return after trading costs, spreads and the borrowing fee."""
        return self.gross - self.fee - self.spread - cost_bps * BASIS_POINT * self.traded

    def since(self, row: int) -> "Account":
        return Account(*(series[row:] for series in self))

    def without_spreads(self) -> "Account":
        return self._replace(spread=0 * self.spread)

    @property
    def break_even_bps(self) -> float | None:
        """The cost at which the net return is zero; None if nothing is earned even without one."""
        earned = self.net(0).sum()
        return float(earned / self.traded.sum() / BASIS_POINT) if earned > 0 and self.traded.any() else None


def drifted(positions: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """What `positions` are worth after `returns`, if nothing is traded."""
    return positions + positions * returns


def accounts_of(positions: np.ndarray, market: Market, long_only: bool = False) -> dict[str, Account]:
    """Under each treatment, gross[t] = Σ p[t] · r[t] and traded[t] = Σ |p[t] - p[t - 1] · (1 + r[t - 1])|, from cash.

    Where each return spans several periods, as a table's labels may, that many books share the capital in turn.
    """
    span = market.span
    fee = np.zeros(len(positions))
    if market.book.borrow_bps:
        short = by_blocks(lambda block: -np.minimum(block, 0).sum(1), positions)
        fee += short * (market.book.borrow_bps * BASIS_POINT / market.periods_per_year)
    sides = 1 if long_only else 2
    value_traded = _value_traded(positions, market)
    spreads = None if market.half_spreads is None else _value_traded(positions, market, market.half_spreads)
    accounts = {}
    for treatment, gross in market.earnings(positions).items():
        if long_only:
            gross -= positions.sum(1) * market.mean_returns[treatment]
        traded = value_traded[treatment] / span
        spread = 0 * traded if spreads is None else spreads[treatment] / span
        accounts[treatment] = Account(gross / span, traded, fee, spread, turnover=traded / (2 * sides))
    return accounts


def _value_traded(positions: np.ndarray, market: Market, rates: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Each period's trades, each times its cell of `rates` if there are any.

    They are worked out once on the sound returns, and then corrected at each treatment's few doubtful ones.
    """
    span, least = market.span, _ROUNDING if rates is None else 0
    rates = np.broadcast_to(np.float32(1), positions.shape) if rates is None else rates

    def trades(new: np.ndarray, old: np.ndarray, returns: np.ndarray) -> np.ndarray:
        held = drifted(old, returns)
        return np.abs(new - held) if market.linked else np.abs(new) + np.abs(held)

    def summed(rate: np.ndarray, *rows: np.ndarray) -> np.ndarray:
        return (rate * trades(*rows)).sum(1)

    opening = (rates[:span] * np.abs(positions[:span])).sum(1, dtype=float)
    later = by_blocks(summed, rates[span:], positions[span:], positions[:-span], market.sound_returns[:-span])
    sound = np.concatenate([opening, later])

    by_treatment = {}
    for treatment, (rows, columns, returns) in market.doubtful.items():
        followed = rows < len(positions) - span
        rows, columns, returns = rows[followed], columns[followed], returns[followed]
        new, old = positions[rows + span, columns], positions[rows, columns]
        correction = rates[rows + span, columns] * (trades(new, old, returns) - trades(new, old, 0 * returns))
        traded = sound + np.bincount(rows + span, correction, len(sound))
        by_treatment[treatment] = np.where(traded < least, 0, traded)
    return by_treatment
