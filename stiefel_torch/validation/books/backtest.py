"""The backtester: scores -> weights -> positions -> accounts -> `Books`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.base import resolve
from stiefel_torch.config.book import BOOKS, BookSettings
from stiefel_torch.config.report import ReportSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.validation.books import sources, verdict
from stiefel_torch.validation.books.accounts import Account, performance, with_interval
from stiefel_torch.validation.books.market import HISTORY, Labels, Market, as_rows
from stiefel_torch.validation.books.positions import hold
from stiefel_torch.validation.books.result import LATE, ON_TIME, Books, as_frame
from stiefel_torch.validation.books.sources import Rows
from stiefel_torch.validation.books.weights import own_book
from stiefel_torch.validation.significance import estimate

__all__ = ["HISTORY", "Labels", "trade_all"]

_DAILY = 200  # periods a year from which data count as daily or faster


def trade_all(
    scores: Mapping[str, pd.DataFrame],
    panel: Panel,
    *,
    model: str,
    book: BookSettings,
    report: ReportSettings,
    horizon: int,
    delay: int,
    weights: Collection[str] = (),
    labels: Labels | None = None,
) -> Books:
    """Trade each method's scores, on time and one period late, and say whether the model pays.

    It pays if the 95% interval of its return after the main cost lies above zero under every treatment of doubtful
    values. On daily or faster data that is judged at least one period late, since nobody can trade at the very close
    that a score was made from.

    Args:
        scores: Each method's out-of-sample scores for the panel's last rows. Row t is made from earlier rows.
        panel: The market. `HISTORY` rows before the scored ones give the same result as all of them.
        model: The method that is judged and looked at closely.
        book: How scores become positions.
        report: The main cost, and the number of quantiles.
        horizon: How many periods a score's target spans.
        delay: Row t of the scores aims at the return that starts in row t + `delay`.
        weights: The methods whose scores are already a book, to be held as it is.
        labels: Given if the panel holds a feature table's labels.

    Example:
        >>> books = trade_all({"mine": scores}, bars, model="mine", book=BookSettings(holding=5),
        ...                   report=ReportSettings(cost_bps=10), horizon=1, delay=1)  # doctest: +SKIP
        >>> books.pays, books.headline["sharpe"]  # doctest: +SKIP
    """
    if model not in scores or scores[model].empty:
        return Books(model=model)
    test = _Backtest(Market(panel, len(scores[model]), book, labels), report, horizon, delay)
    books = Books(model=model, timing=test.judged, cost_bps=test.costs[0], in_money=test.in_money)
    table: Rows = []
    series = []
    for name, frame in scores.items():
        own = name in weights
        chosen = test.eligible_scores(frame)
        wanted = test.weights(chosen, own)
        rows: Rows = []
        for timing, lag in test.delays.items():
            positions = hold(wanted, test.market, lag, *test.pace(own))
            account = Account.of(positions, test.market, test.is_long_only(own), test.span)
            if account.traded.any():
                rows += test.rows(name, timing, account, own)
                series += test.series(name, timing, account)
            if name == model and timing == test.judged:
                books = test.look_closely(books, rows, chosen, positions, account, own)
        table += rows
    long_form = pd.concat(series, ignore_index=True) if series else None
    return replace(books, table=as_frame(table), series=long_form)


class _Backtest:
    """The terms on which all methods are traded. `own` says that a method gives its own weights."""

    def __init__(self, market: Market, report: ReportSettings, horizon: int, delay: int) -> None:
        self.market, self.book, self.quantiles, self.horizon = market, market.book, report.quantiles, horizon
        labels = market.labels
        self.span = horizon if labels else 1  # of each return in the panel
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
        return (
            own_book(scores, self.market)
            if own
            else resolve(BOOKS[self.book.kind])(scores, self.market, self.quantiles)
        )

    def rows(self, method: str, timing: str, account: Account, own: bool) -> Rows:
        """The table's rows for one book. The periods before its first trade could be made are left out."""
        delay, holding = self.delays[timing], self.holding(own)
        by_cost: dict[float, Rows] = {cost: [] for cost in self.costs}
        for treatment, gross in account.gross.items():
            before = performance(gross[delay:], self.per_year, holding)
            shared: dict[str, Any] = {
                f"gross_return{end}": before[f"yearly_return{end}"] for end in ("", "_low", "_high")
            }
            shared |= {
                "gross_sharpe": before["sharpe"],
                "turnover": float(account.turnover[delay:].mean()),
                "break_even_bps": account.break_even_bps(treatment) if self.in_money else None,
            }
            for cost, rows in by_cost.items():
                keys = {"method": method, "timing": timing, "delay": delay, "treatment": treatment, "cost_bps": cost}
                rows.append(keys | performance(account.net(treatment, cost)[delay:], self.per_year, holding) | shared)
        return [row | {"leads": row is verdict.least_favourable(rows)} for rows in by_cost.values() for row in rows]

    def series(self, method: str, timing: str, account: Account) -> list[pd.DataFrame]:
        keys = {"date": self.market.dates, "method": method, "timing": timing}
        return [
            pd.DataFrame(keys).assign(
                treatment=name, gross=gross, net=account.net(name, self.costs[0]), turnover=account.turnover
            )
            for name, gross in account.gross.items()
        ]

    def look_closely(
        self, books: Books, rows: Rows, scores: np.ndarray, positions: np.ndarray, account: Account, own: bool
    ) -> Books:
        """`books` with the verdict on the model's `rows`, and the sources of its profit."""
        main = [row for row in rows if row["cost_bps"] == self.costs[0]]
        judged = [row for row in main if row["timing"] == self.judged]
        if not judged:
            return replace(books, sentence=self._why_idle(scores, own))
        leading = verdict.least_favourable(judged)
        market, treatment, holding = self.market, leading["treatment"], self.holding(own)

        description = verdict.describe(self.book, self.quantiles, holding, own)
        sooner = next((row for row in main if row["leads"] and row["timing"] != self.judged), None)
        pays, sentence = verdict.answer(leading), verdict.evidence(description, judged, sooner, self.book.borrow_bps)
        if not self.in_money:
            pays, sentence = "not tested", verdict.spread(description, leading)
        elif self.too_soon and self.judged == ON_TIME:
            pays = "not tested"
            sentence += " Daily data are judged a period late, which needs stocks that keep their ids."

        forward = sources.forward_returns(market, treatment, holding // self.span)
        quantiles = [
            {"timing": timing, "quantile": place} | with_interval("excess_return", estimate(each, holding))
            for timing, delay in self.delays.items()
            for place, each in enumerate(
                sources.quantile_returns(scores, forward[delay:], self.quantiles).T * self.per_year / holding, start=1
            )
        ]
        earned = forward[self.delays[self.judged] :]
        weights = sources.group_exposure(positions, market, self.is_long_only(own))
        within = sources.score_by_group(scores, earned, market, holding)
        return replace(
            books,
            pays=pays,
            sentence=sentence,
            exposure=sources.market_exposure(positions, account.gross[treatment] * self.span, market, treatment),
            quantiles=as_frame(quantiles),
            largest_gains=as_frame(sources.largest_gains(positions, market)),
            groups=as_frame([weight | score for weight, score in zip(weights, within, strict=True)]),
            by_liquidity=as_frame(sources.score_by_liquidity(scores, earned, market, holding)),
            positions=pd.DataFrame(positions, market.dates, market.stocks, copy=False),
        )

    def _why_idle(self, scores: np.ndarray, own: bool) -> str:
        stocks = int((~np.isnan(scores)).sum(1).max())
        few = f"No position was taken: at most {stocks} stocks could be traded in any period"
        if stocks < 2:
            return f"{few}."
        if not own and self.book.kind == "quantile" and stocks < self.quantiles:
            return f"{few}, which is fewer than the {self.quantiles} quantiles. Set report.quantiles={stocks}."
        if self.is_long_only(own) and stocks <= self.book.top:
            return f"{few}, which leaves no choice of the top {self.book.top}. Set book.top={stocks // 2}."
        if self.delays[self.judged] >= len(scores):
            return "No position was taken: the delay is as long as the scored periods. Lower book.delay."
        return "No position was taken: in every period that had enough stocks, their scores were all the same."
