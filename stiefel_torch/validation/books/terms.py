"""The terms on which every method is traded: the book, its pace, the delays and the costs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.base import resolve
from stiefel_torch.config.book import BOOKS
from stiefel_torch.config.report import ReportSettings
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.books import verdict
from stiefel_torch.validation.books.accounts import Account, accounts_of, performance
from stiefel_torch.validation.books.market import Market, as_rows
from stiefel_torch.validation.books.positions import hold
from stiefel_torch.validation.books.result import LATE, ON_TIME, Rows
from stiefel_torch.validation.books.weights import own_book
from stiefel_torch.validation.treatments import AS_READ

_DAILY = 200  # periods a year from which data count as daily or faster


class Terms:
    """The settings, as they work out on one market. In each method, `own` says that the scores are already weights.

    Attributes:
        span: How many periods each return in the panel spans.
        costs: In basis points, with the main one first.
        delays: The periods from a score to its trade, for each timing.
        judged: The timing that `pays` is about.
        too_soon: Whether trading on time would be at the very close that a daily or faster score was made from.
    """

    def __init__(self, market: Market, report: ReportSettings, horizon: int, delay: int) -> None:
        self.market, self.book, self.quantiles, self.horizon = market, market.book, report.quantiles, horizon
        labels = market.labels
        self.span = horizon if labels else 1
        self.in_money, linked = not labels or labels.money, not labels or labels.linked
        self.per_year = market.periods_per_year if self.in_money else float(self.span)
        self.costs = list(dict.fromkeys([report.cost_bps, *self.book.costs_bps])) if self.in_money else [0.0]

        delay = delay if self.book.delay == "auto" else self.book.delay
        self.delays = {ON_TIME: delay, LATE: delay + 1} if linked else {ON_TIME: delay}
        self.too_soon = delay == 0 and market.periods_per_year >= _DAILY and self.in_money
        self.judged = LATE if self.too_soon and linked else ON_TIME

        self.can_wait = linked and self.span == 1 and self.in_money
        if not self.can_wait and (self.book.holding != "auto" or self.book.rebalance != "period"):
            raise StiefelError(
                "book.holding and book.rebalance need labels that are one period's return, and stocks that keep their "
                "ids: leave them unset, and each book is held for its label's span"
            )
        if delay and not linked:
            raise StiefelError(
                "book.delay needs stocks that keep their ids from one period to the next: leave it unset"
            )

    def is_long_only(self, own: bool) -> bool:
        return self.book.kind == "top" and not own

    def pace(self, own: bool) -> tuple[int, bool]:
        """The number of tranches, and whether trades follow a calendar."""
        if own or not self.can_wait:
            return 1, False
        return self.book.tranches(self.horizon), self.book.rebalance != "period"

    def holding(self, own: bool) -> int:
        """How many periods lie between a position's opening and its close."""
        tranches, scheduled = self.pace(own)
        return round(1 / self.market.rebalances.mean()) if scheduled else tranches * self.span

    def eligible_scores(self, frame: pd.DataFrame) -> np.ndarray:
        scores = as_rows(frame)
        np.copyto(scores, np.nan, where=~self.market.eligible)
        return scores

    def weights(self, scores: np.ndarray, own: bool) -> np.ndarray:
        if own:
            return own_book(scores, self.market)
        return resolve(BOOKS[self.book.kind])(scores, self.market, self.quantiles)

    def trade(self, weights: np.ndarray, timing: str, own: bool) -> tuple[np.ndarray, dict[str, Account]]:
        """The positions as read, and the accounts under each treatment."""
        pace = self.delays[timing], *self.pace(own)
        positions = hold(weights, self.market, AS_READ, *pace)
        found = accounts_of(positions, self.market, self.is_long_only(own), self.span)
        if self.holding(own) > self.span:  # a doubtful move would stay in the position for as long as it is held
            for name in found.keys() - {AS_READ}:
                treated = hold(weights, self.market, name, *pace)
                found[name] = accounts_of(treated, self.market, self.is_long_only(own), self.span)[name]
        return positions, found

    def rows(self, method: str, timing: str, accounts: Mapping[str, Account], own: bool) -> Rows:
        """The table's rows for one book. The periods before its first trade could be made are left out."""
        delay, holding = self.delays[timing], self.holding(own)
        by_cost: dict[float, Rows] = {cost: [] for cost in self.costs}
        for treatment, account in accounts.items():
            before = performance(account.gross[delay:], self.per_year, holding)
            shared: dict[str, Any] = {
                f"gross_return{end}": before[f"yearly_return{end}"] for end in ("", "_low", "_high")
            }
            shared |= {
                "gross_sharpe": before["sharpe"],
                "turnover": float(account.turnover[delay:].mean()),
                "break_even_bps": account.break_even_bps if self.in_money else None,
            }
            for cost, rows in by_cost.items():
                keys = {"method": method, "timing": timing, "delay": delay, "treatment": treatment, "cost_bps": cost}
                rows.append(keys | performance(account.net(cost)[delay:], self.per_year, holding) | shared)
        return [row | {"leads": row is verdict.least_favourable(rows)} for rows in by_cost.values() for row in rows]

    def series(self, method: str, timing: str, accounts: Mapping[str, Account]) -> list[pd.DataFrame]:
        keys = {"date": self.market.dates, "method": method, "timing": timing}
        return [
            pd.DataFrame(keys).assign(
                treatment=name, gross=account.gross, net=account.net(self.costs[0]), turnover=account.turnover
            )
            for name, account in accounts.items()
        ]
