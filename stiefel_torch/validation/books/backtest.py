"""The backtester: scores -> weights -> positions -> accounts -> `Books`."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings, ReportSettings
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.data.panel import Panel
from stiefel_torch.errors import StiefelError
from stiefel_torch.portfolio.accounts import Account, accounts_of
from stiefel_torch.portfolio.market import Labels, Market, as_rows
from stiefel_torch.portfolio.positions import hold
from stiefel_torch.portfolio.weights import book_weights, given_weights
from stiefel_torch.validation.books import attribution, verdict
from stiefel_torch.validation.books.performance import performance_rows
from stiefel_torch.validation.books.result import LATE, ON_TIME, Books, Rows, as_frame

_DAILY = 200  # periods a year from which data count as daily or faster
# About half a year of days. No interval can see a loss that has not happened yet: over 75 days, a book that sells
# insurance against rare crashes seemed to pay in one fair game of eight.
_FEWEST_PERIODS = 120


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
        weights: The methods whose scores are already weights, to be held as they are.
        labels: Given if the panel holds a feature table's labels.

    Example:
        >>> books = trade_all({"mine": scores}, bars, model="mine", book=BookSettings(holding=5),
        ...                   report=ReportSettings(cost_bps=10), horizon=1, delay=1)  # doctest: +SKIP
        >>> books.pays, books.headline["sharpe"]  # doctest: +SKIP
    """
    if model not in scores or scores[model].empty:
        return Books(model=model)
    market = Market(panel, len(scores[model]), book, labels)
    books = Books(model=model)
    table: Rows = []
    series: list[pd.DataFrame] = []
    for method, frame in scores.items():
        strategy = Strategy(frame, market, report, horizon, delay, is_weights=method in weights)
        rows: Rows = []
        for timing in strategy.delays:
            positions, accounts = strategy.trade(timing)
            if accounts[AS_READ].traded.any():
                rows += strategy.rows(method, timing, accounts)
                series += strategy.series(method, timing, accounts)
            if method == model and timing == strategy.judged_timing:
                books = strategy.judge(model, rows, positions, accounts)
        table += rows
    return replace(books, table=as_frame(table), series=pd.concat(series, ignore_index=True) if series else None)


class Strategy:
    """One method's scores, traded on `market` as the settings say.

    Attributes:
        scores: NaN where a position cannot be opened.
        is_weights: Whether the scores are already weights.
        span: How many periods each of the market's returns spans.
        in_money: Whether those are returns, and not normalised labels.
        costs: In basis points, with the main one first.
        delays: The periods from a score to its trade, for each timing.
        too_soon: Whether trading on time would be at the very close that a daily or faster score was made from.
        judged_timing: The timing that `pays` is about.
        holding: How many periods lie between a position's opening and its close.
    """

    def __init__(
        self, scores: pd.DataFrame, market: Market, report: ReportSettings, horizon: int, delay: int, is_weights: bool
    ) -> None:
        book, labels = market.book, market.labels
        self.market, self.quantiles, self.is_weights = market, report.quantiles, is_weights
        self.long_only = book.kind == "top" and not is_weights
        self.span = horizon if labels else 1
        self.in_money = labels is None or labels.money
        self.periods_per_year = market.periods_per_year if self.in_money else float(self.span)
        self.costs = list(dict.fromkeys([report.cost_bps, *book.costs_bps])) if self.in_money else [0.0]

        delay = delay if book.delay == "auto" else book.delay
        self.delays = {ON_TIME: delay, LATE: delay + 1} if market.linked else {ON_TIME: delay}
        self.too_soon = delay == 0 and market.periods_per_year >= _DAILY and self.in_money
        self.judged_timing = LATE if self.too_soon and market.linked else ON_TIME

        can_hold_on = market.linked and self.span == 1 and self.in_money
        _check_settings(book, can_hold_on, cannot_delay=bool(delay) and not market.linked)
        follows_book = can_hold_on and not is_weights
        self._tranches = book.tranches(horizon) if follows_book else 1
        self._scheduled = follows_book and book.rebalance != "period"
        self.holding = round(1 / market.rebalances.mean()) if self._scheduled else self._tranches * self.span

        self.scores = as_rows(scores)
        self.scores[~market.eligible] = np.nan
        self._weights = (
            given_weights(self.scores, market) if is_weights else book_weights(self.scores, market, self.quantiles)
        )

    def trade(self, timing: str) -> tuple[np.ndarray, dict[str, Account]]:
        """The positions as read, and the accounts under each treatment of doubtful values."""

        def positions_under(treatment: str) -> np.ndarray:
            return hold(self._weights, self.market, treatment, self.delays[timing], self._tranches, self._scheduled)

        positions = positions_under(AS_READ)
        accounts = accounts_of(positions, self.market, self.long_only, self.span)
        if self.holding > self.span:  # a doubtful move would stay in the position for as long as it is held
            for treatment in accounts.keys() - {AS_READ}:
                treated = accounts_of(positions_under(treatment), self.market, self.long_only, self.span)
                accounts[treatment] = treated[treatment]
        return positions, accounts

    def rows(self, method: str, timing: str, accounts: Mapping[str, Account]) -> Rows:
        """The rows of `Books.table` for one timing."""
        delay = self.delays[timing]
        rows = performance_rows(accounts, self.costs, delay, self.periods_per_year, self.holding, self.in_money)
        return [{"method": method, "timing": timing, "delay": delay} | row for row in rows]

    def series(self, method: str, timing: str, accounts: Mapping[str, Account]) -> list[pd.DataFrame]:
        """The rows of `Books.series` for one timing."""
        keys = pd.DataFrame({"date": self.market.dates, "method": method, "timing": timing})
        return [
            keys.assign(treatment=name, gross=account.gross, net=account.net(self.costs[0]), turnover=account.turnover)
            for name, account in accounts.items()
        ]

    def judge(self, model: str, rows: Rows, positions: np.ndarray, accounts: Mapping[str, Account]) -> Books:
        """Whether this strategy pays, and where its profit comes from. The last two are at the judged timing."""
        books = Books(model=model, timing=self.judged_timing, cost_bps=self.costs[0], in_money=self.in_money)
        at_main_cost = [row for row in rows if row["cost_bps"] == self.costs[0]]
        leading = {row["timing"]: row["treatment"] for row in at_main_cost if row["leads"]}
        if self.judged_timing not in leading:
            return replace(books, sentence=self._why_idle())
        market, treatment = self.market, leading[self.judged_timing]
        pays, sentence = self._answer(at_main_cost, periods_held=int(positions.any(1).sum()))

        forward = attribution.forward_returns(market, treatment, self.holding // self.span)
        earned = forward[self.delays[self.judged_timing] :]
        quantiles = [
            {"timing": timing} | row
            for timing, delay in self.delays.items()
            for row in attribution.by_quantile(
                self.scores, forward[delay:], self.quantiles, self.periods_per_year, self.holding
            )
        ]
        return replace(
            books,
            pays=pays,
            sentence=sentence,
            exposure=attribution.exposure(positions, accounts[treatment].gross * self.span, market, treatment),
            quantiles=as_frame(quantiles),
            largest_gains=as_frame(attribution.largest_gains(positions, market)),
            groups=as_frame(attribution.by_group(positions, self.scores, earned, market, self.holding, self.long_only)),
            by_liquidity=as_frame(attribution.by_liquidity(self.scores, earned, market, self.holding)),
            positions=pd.DataFrame(positions, market.dates, market.stocks, copy=False),
        )

    def _answer(self, rows: Rows, periods_held: int) -> tuple[str, str]:
        """`pays` and its sentence, from the `rows` at the main cost."""
        book = self.market.book
        judged = [row for row in rows if row["timing"] == self.judged_timing]
        description = verdict.describe(book, self.quantiles, self.holding, self.is_weights)
        if not self.in_money:
            return "not tested", verdict.spread(description, verdict.least_favourable(judged))
        other_timing = next((row for row in rows if row["leads"] and row["timing"] != self.judged_timing), None)
        sentence = verdict.evidence(description, judged, other_timing, book.borrow_bps)
        if self.too_soon and self.judged_timing == ON_TIME:
            reason = "Daily data are judged a period late, which needs stocks that keep their ids."
            return "not tested", f"{sentence} {reason}"
        needed = min(_FEWEST_PERIODS, math.ceil(self.market.periods_per_year / 2))
        if verdict.answer(judged) == "yes" and periods_held < needed:
            reason = f"But {periods_held} periods may have missed a rare loss: a yes needs {needed}."
            return "not shown", f"{sentence} {reason}"
        return verdict.answer(judged), sentence

    def _why_idle(self) -> str:
        book, stocks = self.market.book, int((~np.isnan(self.scores)).sum(1).max())
        few = f"No position was taken: at most {stocks} stocks could be traded in any period"
        if stocks < 2:
            return f"{few}."
        if not self.is_weights and book.kind == "quantile" and stocks < self.quantiles:
            return f"{few}, which is fewer than the {self.quantiles} quantiles. Set report.quantiles={stocks}."
        if self.long_only and stocks <= book.top:
            return f"{few}, which leaves no choice of the top {book.top}. Set book.top={stocks // 2}."
        if self.delays[self.judged_timing] >= len(self.scores):
            return "No position was taken: the delay is as long as the scored periods. Lower book.delay."
        return "No position was taken: in every period that had enough stocks, their scores were all the same."


def _check_settings(book: BookSettings, can_hold_on: bool, cannot_delay: bool) -> None:
    if not can_hold_on and (book.holding != "auto" or book.rebalance != "period"):
        raise StiefelError(
            "book.holding and book.rebalance need labels that are one period's return, and stocks that keep their "
            "ids: leave them unset, and each book is held for its label's span"
        )
    if cannot_delay:
        raise StiefelError("book.delay needs stocks that keep their ids from one period to the next: leave it unset")
