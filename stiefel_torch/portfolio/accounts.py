"""What a book's positions earn and cost in each period."""

from typing import NamedTuple

import numpy as np

from stiefel_torch.portfolio.costs import Costs
from stiefel_torch.portfolio.market import BASIS_POINT, Market
from stiefel_torch.portfolio.policy import drifted
from stiefel_torch.portfolio.positions import Holdings
from stiefel_torch.portfolio.weights import by_blocks

_ROUNDING = 1e-6  # of float32: a book that only drifts seems to trade less than this


class Account(NamedTuple):
    """A book's series under one treatment of doubtful values, as shares of a constant capital of 1.

    Attributes:
        gross: Each period's return before costs; for a long-only book, less the universe's mean.
        traded: The value traded at the start of each period.
        fee: What borrowing the short positions costs in each period, and the tax on sales.
        spread: What the trades pay in bid-ask spreads.
        impact: What they pay for moving the prices.
        turnover: The share of the book that is replaced in each period.
    """

    gross: np.ndarray
    traded: np.ndarray
    fee: np.ndarray
    spread: np.ndarray
    impact: np.ndarray
    turnover: np.ndarray

    def net(self, cost_bps: float) -> np.ndarray:
        """Each period's return after all costs."""
        return self.gross - self.fee - self.spread - self.impact - cost_bps * BASIS_POINT * self.traded

    def since(self, row: int) -> "Account":
        return Account(*(series[row:] for series in self))

    def without_spreads(self) -> "Account":
        return self._replace(spread=0 * self.spread)

    @property
    def break_even_bps(self) -> float | None:
        """The cost at which the net return is zero; None if nothing is earned even without one."""
        earned = self.net(0).sum()
        return float(earned / self.traded.sum() / BASIS_POINT) if earned > 0 and self.traded.any() else None


def accounts_of(holdings: Holdings, market: Market) -> dict[str, Account]:
    """Under each treatment, gross[t] = Σ p[t] · r[t], less the benchmark's return if the book is long-only.

    Where each return spans several periods, as a table's labels may, that many books share the capital in turn.
    """
    book, span, positions = market.book, market.span, holdings.positions
    fee = np.zeros(len(positions))
    if book.borrow_bps:
        short = by_blocks(lambda block: np.maximum(-block, 0).sum(1), positions)
        fee += short * (book.borrow_bps * BASIS_POINT / market.periods_per_year)

    def paid(**rates: np.ndarray | float | None) -> dict[str, np.ndarray]:
        """What the trades cost at one of the rates of `Costs`."""
        ((kind, rate),) = rates.items()
        if rate is None:
            return dict.fromkeys(market.doubtful, 0 * fee)
        return _summed(holdings, market, kind, np.broadcast_to(np.float32(rate), positions.shape))

    value, spread, impact = paid(linear=1.0), paid(linear=market.half_spreads), paid(impact=market.impact)
    tax = paid(tax=book.sale_tax_bps * BASIS_POINT if book.sale_tax_bps and market.in_money else None)
    # A fund's idle cash earns nothing. What a simple book's unfilled orders leave over earns the benchmark's return.
    invested = positions.any(1) if book.is_optimal else positions.sum(1)
    accounts = {}
    for treatment, gross in market.earnings(positions).items():
        if book.is_long_only:
            gross -= invested * market.benchmark_returns[treatment]
        traded = np.where(value[treatment] < _ROUNDING / span, 0, value[treatment])
        turnover = traded / (2 if book.is_long_only else 4)
        accounts[treatment] = Account(
            gross / span, traded, fee + tax[treatment], spread[treatment], impact[treatment], turnover
        )
    return accounts


def _summed(holdings: Holdings, market: Market, kind: str, rates: np.ndarray) -> dict[str, np.ndarray]:
    """Each period's cost of one `kind`, under each treatment.

    Unless they were recorded, the trades are p[t] - p[t - 1] · (1 + r[t - 1]), from cash. They are worked out once on
    the sound returns, and then corrected at each treatment's few doubtful ones.
    """
    span, positions = market.span, holdings.positions

    def cost(rate: np.ndarray, trades: np.ndarray) -> np.ndarray:
        return Costs(**{kind: rate}).of(trades / span)

    def cost_to(rate: np.ndarray, new: np.ndarray, old: np.ndarray, returns: np.ndarray) -> np.ndarray:
        held = drifted(old, returns)
        return cost(rate, new - held) if market.linked else cost(rate, new) + cost(rate, -held)

    if holdings.trades is not None:
        recorded = by_blocks(lambda *rows: cost(*rows).sum(1), rates, holdings.trades)
        return dict.fromkeys(market.doubtful, recorded.astype(float))
    later = (rates[span:], positions[span:], positions[:-span], market.sound_returns[:-span])
    opening = cost(rates[:span], positions[:span]).sum(1, dtype=float)
    sound = np.concatenate([opening, by_blocks(lambda *rows: cost_to(*rows).sum(1), *later)])

    by_treatment = {}
    for treatment, (rows, columns, returns) in market.doubtful.items():
        followed = rows < len(positions) - span
        rows, columns, returns = rows[followed], columns[followed], returns[followed]
        cells = rates[rows + span, columns], positions[rows + span, columns], positions[rows, columns]
        correction = cost_to(*cells, returns) - cost_to(*cells, 0 * returns)
        by_treatment[treatment] = sound + np.bincount(rows + span, correction, len(sound))
    return by_treatment
