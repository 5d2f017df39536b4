"""One method's scores as a book: when it trades, for how long it holds, and what it earns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings, ReportSettings
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.errors import StiefelError
from stiefel_torch.portfolio.accounts import Account, accounts_of
from stiefel_torch.portfolio.books import Terms, policy_for
from stiefel_torch.portfolio.market import Market, as_rows
from stiefel_torch.portfolio.policy import Given, Policy
from stiefel_torch.portfolio.positions import simulate
from stiefel_torch.portfolio.skill import Skill
from stiefel_torch.portfolio.weights import given_weights
from stiefel_torch.validation.books.performance import performance_rows
from stiefel_torch.validation.books.result import LATE, ON_TIME, Rows
from stiefel_torch.validation.significance import Estimate, estimate


class Strategy:
    """One method's scores, traded on `market` as the settings say.

    Attributes:
        scores: NaN where a position cannot be opened.
        is_weights: Whether the scores are held as they are. A `top` or optimal book takes them for scores.
        policy: What it orders.
        costs: In basis points, with the main one first.
        delays: The rows from a score to its position, for each timing.
        too_soon: Whether trading on time would be at the very close that a score was made from.
        judged_timing: The timing that `pays` is about.
        holding: How many periods lie between a position's opening and its close.
    """

    def __init__(
        self,
        scores: pd.DataFrame,
        market: Market,
        report: ReportSettings,
        horizon: int,
        delay: int,
        is_weights: bool = False,
        skill: np.ndarray | None = None,
        expected_cost_bps: float | None = None,
    ) -> None:
        book, span = market.book, market.span
        self.market, self.quantiles = market, report.quantiles
        self.is_weights = is_weights and book.kind != "top" and not book.is_optimal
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
        tranches = book.tranches(horizon) if follows_book else 1
        is_scheduled = follows_book and book.rebalance != "period"
        self.holding = round(1 / market.rebalances.mean()) if is_scheduled else tranches * span

        self.scores = as_rows(scores)
        self.scores[~market.eligible] = np.nan
        cost_bps = report.cost_bps if expected_cost_bps is None else expected_cost_bps
        self._terms = Terms(self.quantiles, tranches, cost_bps, max(delay, 1), skill)
        self.policy = self._policy(market)

    def trade(self, timing: str) -> tuple[np.ndarray, dict[str, Account]]:
        """The positions as read, and the accounts under each treatment of doubtful values."""
        market, delay = self.market, self.delays[timing]
        holdings = simulate(self.policy, market, market.blocked, AS_READ, delay)
        accounts = accounts_of(holdings, market)
        if self.holding > market.span and not self.policy.in_shares:
            # A doubtful move would stay in the position for as long as it is held.
            for treatment in accounts.keys() - {AS_READ}:
                treated = simulate(self.policy, market, market.blocked, treatment, delay)
                accounts[treatment] = accounts_of(treated, market)[treatment]
        return holdings.positions, accounts

    def trade_past_limits(self, timing: str) -> Account:
        """The account as read, if orders were filled at price limits too."""
        holdings = simulate(self.policy, self.market, self.market.unquoted, AS_READ, self.delays[timing])
        return accounts_of(holdings, self.market)[AS_READ]

    def trade_at_capital(self, capital: float) -> dict[str, Account]:
        """The accounts at the judged timing, if the fund were of another size and knew it."""
        market = self.market.at_capital(capital)
        holdings = simulate(self._policy(market), market, market.blocked, AS_READ, self.delays[self.judged_timing])
        return accounts_of(holdings, market)

    def leads_over_no_view(self, accounts: Mapping[str, Account]) -> list[Estimate]:
        """Under each treatment, the yearly return of `accounts` less that of the same fund with no view."""
        market, delay = self.market, self.delays[self.judged_timing]
        policy = policy_for(self.scores, market, self._terms._replace(skill=Skill()))
        passive = accounts_of(simulate(policy, market, market.blocked, AS_READ, delay), market)
        leads = (accounts[name].net(self.costs[0]) - passive[name].net(self.costs[0]) for name in accounts)
        return [estimate(lead[delay:] * self.periods_per_year, self.holding) for lead in leads]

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

    def _policy(self, market: Market) -> Policy:
        if self.is_weights:
            return Given(given_weights(self.scores, market), market)
        return policy_for(self.scores, market, self._terms)


def _check_settings(book: BookSettings, can_hold_on: bool, cannot_delay: bool) -> None:
    if not can_hold_on and (book.holding != "auto" or book.rebalance != "period"):
        raise StiefelError(
            "book.holding and book.rebalance need labels that are one period's return, and stocks that keep their "
            "ids: leave them unset, and each book is held for its label's span"
        )
    if cannot_delay:
        raise StiefelError("book.delay needs stocks that keep their ids from one period to the next: leave it unset")
