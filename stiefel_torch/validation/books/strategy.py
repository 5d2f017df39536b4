"""One method's scores as a book: when it trades, for how long it holds, and what it earns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings, ReportSettings
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.errors import StiefelError
from stiefel_torch.portfolio.accounts import Account, accounts_of
from stiefel_torch.portfolio.market import Blocked, Market, as_rows
from stiefel_torch.portfolio.positions import hold
from stiefel_torch.portfolio.weights import book_weights, given_weights
from stiefel_torch.validation.books.performance import performance_rows
from stiefel_torch.validation.books.result import LATE, ON_TIME, Rows
from stiefel_torch.validation.significance import Estimate, estimate


class Strategy:
    """One method's scores, traded on `market` as the settings say.

    Attributes:
        scores: NaN where a position cannot be opened.
        is_weights: Whether the scores are held as they are. A `top` book ranks a model's weights like any score.
        costs: In basis points, with the main one first.
        delays: The rows from a score to its position, for each timing.
        too_soon: Whether trading on time would be at the very close that a score was made from.
        judged_timing: The timing that `pays` is about.
        holding: How many periods lie between a position's opening and its close.
    """

    def __init__(
        self, scores: pd.DataFrame, market: Market, report: ReportSettings, horizon: int, delay: int, is_weights: bool
    ) -> None:
        book, span = market.book, market.span
        self.market, self.quantiles = market, report.quantiles
        self.long_only = book.kind == "top"
        self.is_weights = is_weights and not self.long_only
        self.periods_per_year = market.periods_per_year if market.in_money else float(span)
        self.costs = list(dict.fromkeys([report.cost_bps, *book.costs_bps])) if market.in_money else [0.0]

        delay = delay if book.delay == "auto" else book.delay
        self.delays = {ON_TIME: delay, LATE: delay + 1} if market.linked else {ON_TIME: delay}
        self._label_delay = market.labels.delay if market.labels else 0
        self.too_soon = delay + self._label_delay == 0 and market.in_money
        self.judged_timing = LATE if self.too_soon and market.linked else ON_TIME

        can_hold_on = market.linked and span == 1 and market.in_money
        _check_settings(book, can_hold_on, cannot_delay=bool(delay) and not market.linked)
        follows_book = can_hold_on and not self.is_weights
        self._tranches = book.tranches(horizon) if follows_book else 1
        self._scheduled = follows_book and book.rebalance != "period"
        self.holding = round(1 / market.rebalances.mean()) if self._scheduled else self._tranches * span

        self.scores = as_rows(scores)
        self.scores[~market.eligible] = np.nan
        if self.is_weights:
            self._weights = given_weights(self.scores, market)
        else:
            self._weights = book_weights(self.scores, market, self.quantiles)

    def trade(self, timing: str) -> tuple[np.ndarray, dict[str, Account]]:
        """The positions as read, and the accounts under each treatment of doubtful values."""
        positions = self._positions(timing, self.market.blocked, AS_READ)
        accounts = accounts_of(positions, self.market, self.long_only)
        if self.holding > self.market.span:  # a doubtful move would stay in the position for as long as it is held
            for treatment in accounts.keys() - {AS_READ}:
                treated = self._positions(timing, self.market.blocked, treatment)
                accounts[treatment] = accounts_of(treated, self.market, self.long_only)[treatment]
        return positions, accounts

    def trade_past_limits(self, timing: str) -> Account:
        """The account as read, if orders were filled at price limits too."""
        positions = self._positions(timing, self.market.unquoted, AS_READ)
        return accounts_of(positions, self.market, self.long_only)[AS_READ]

    def yearly_return(self, account: Account, timing: str) -> Estimate:
        """After the main cost."""
        net = account.since(self.delays[timing]).net(self.costs[0])
        return estimate(net * self.periods_per_year, self.holding)

    def rows(self, method: str, timing: str, accounts: Mapping[str, Account]) -> Rows:
        """The rows of `Books.table` for one timing. The periods before any trade could be made are left out."""
        delay, market = self.delays[timing], self.market
        traded = {treatment: account.since(delay) for treatment, account in accounts.items()}
        rows = performance_rows(traded, self.costs, self.periods_per_year, self.holding, market.span, market.in_money)
        return [{"method": method, "timing": timing, "delay": delay + self._label_delay} | row for row in rows]

    def series(self, method: str, timing: str, accounts: Mapping[str, Account]) -> list[pd.DataFrame]:
        """The rows of `Books.series` for one timing."""
        keys = pd.DataFrame({"date": self.market.dates, "method": method, "timing": timing})
        return [
            keys.assign(treatment=name, gross=account.gross, net=account.net(self.costs[0]), turnover=account.turnover)
            for name, account in accounts.items()
        ]

    def _positions(self, timing: str, blocked: Blocked, treatment: str) -> np.ndarray:
        delay = self.delays[timing]
        return hold(self._weights, self.market, blocked, treatment, delay, self._tranches, self._scheduled)


def _check_settings(book: BookSettings, can_hold_on: bool, cannot_delay: bool) -> None:
    if not can_hold_on and (book.holding != "auto" or book.rebalance != "period"):
        raise StiefelError(
            "book.holding and book.rebalance need labels that are one period's return, and stocks that keep their "
            "ids: leave them unset, and each book is held for its label's span"
        )
    if cannot_delay:
        raise StiefelError("book.delay needs stocks that keep their ids from one period to the next: leave it unset")
