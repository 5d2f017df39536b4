"""The backtester: scores -> weights -> positions -> accounts -> `Books`."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings
from stiefel_torch.config.report import ReportSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.validation.books import sources, verdict
from stiefel_torch.validation.books.accounts import Account, with_interval
from stiefel_torch.validation.books.market import HISTORY, Labels, Market
from stiefel_torch.validation.books.result import ON_TIME, Books, Rows, as_frame
from stiefel_torch.validation.books.terms import Terms
from stiefel_torch.validation.significance import estimate
from stiefel_torch.validation.treatments import AS_READ

__all__ = ["HISTORY", "Labels", "trade_all"]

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
        weights: The methods whose scores are already a book, to be held as it is.
        labels: Given if the panel holds a feature table's labels.

    Example:
        >>> books = trade_all({"mine": scores}, bars, model="mine", book=BookSettings(holding=5),
        ...                   report=ReportSettings(cost_bps=10), horizon=1, delay=1)  # doctest: +SKIP
        >>> books.pays, books.headline["sharpe"]  # doctest: +SKIP
    """
    if model not in scores or scores[model].empty:
        return Books(model=model)
    terms = Terms(Market(panel, len(scores[model]), book, labels), report, horizon, delay)
    books = Books(model=model, timing=terms.judged, cost_bps=terms.costs[0], in_money=terms.in_money)
    table: Rows = []
    series = []
    for name, frame in scores.items():
        own = name in weights
        chosen = terms.eligible_scores(frame)
        wanted = terms.weights(chosen, own)
        rows: Rows = []
        for timing in terms.delays:
            positions, accounts = terms.trade(wanted, timing, own)
            if accounts[AS_READ].traded.any():
                rows += terms.rows(name, timing, accounts, own)
                series += terms.series(name, timing, accounts)
            if name == model and timing == terms.judged:
                books = _look_closely(books, terms, rows, chosen, positions, accounts, own)
        table += rows
    long_form = pd.concat(series, ignore_index=True) if series else None
    return replace(books, table=as_frame(table), series=long_form)


def _look_closely(
    books: Books,
    terms: Terms,
    rows: Rows,
    scores: np.ndarray,
    positions: np.ndarray,
    accounts: Mapping[str, Account],
    own: bool,
) -> Books:
    """`books` with the verdict on the model's `rows`, and the sources of its profit."""
    main = [row for row in rows if row["cost_bps"] == terms.costs[0]]
    leading = {row["timing"]: row["treatment"] for row in main if row["leads"]}
    if terms.judged not in leading:
        return replace(books, sentence=_why_idle(terms, scores, own))
    market, treatment, holding = terms.market, leading[terms.judged], terms.holding(own)
    pays, sentence = _judge(terms, main, int(positions.any(1).sum()), own)

    forward = sources.forward_returns(market, treatment, holding // terms.span)
    quantiles = [
        {"timing": timing, "quantile": place} | with_interval("excess_return", estimate(each, holding))
        for timing, delay in terms.delays.items()
        for place, each in enumerate(
            sources.quantile_returns(scores, forward[delay:], terms.quantiles).T * terms.per_year / holding, start=1
        )
    ]
    earned = forward[terms.delays[terms.judged] :]
    weights = sources.group_exposure(positions, market, terms.is_long_only(own))
    within = sources.score_by_group(scores, earned, market, holding)
    return replace(
        books,
        pays=pays,
        sentence=sentence,
        exposure=sources.market_exposure(positions, accounts[treatment].gross * terms.span, market, treatment),
        quantiles=as_frame(quantiles),
        largest_gains=as_frame(sources.largest_gains(positions, market)),
        groups=as_frame([weight | score for weight, score in zip(weights, within, strict=True)]),
        by_liquidity=as_frame(sources.score_by_liquidity(scores, earned, market, holding)),
        positions=pd.DataFrame(positions, market.dates, market.stocks, copy=False),
    )


def _judge(terms: Terms, rows: Rows, periods: int, own: bool) -> tuple[str, str]:
    """`pays` and its sentence, from the model's `rows` at the main cost. It held a position in so many `periods`."""
    judged = [row for row in rows if row["timing"] == terms.judged]
    leading = verdict.least_favourable(judged)
    description = verdict.describe(terms.book, terms.quantiles, terms.holding(own), own)
    if not terms.in_money:
        return "not tested", verdict.spread(description, leading)
    other = next((row for row in rows if row["leads"] and row["timing"] != terms.judged), None)
    sentence = verdict.evidence(description, judged, other, terms.book.borrow_bps)
    if terms.too_soon and terms.judged == ON_TIME:
        return "not tested", f"{sentence} Daily data are judged a period late, which needs stocks that keep their ids."
    needed = min(_FEWEST_PERIODS, math.ceil(terms.market.periods_per_year / 2))
    if verdict.answer(judged) == "yes" and periods < needed:
        return "not shown", f"{sentence} But {periods} periods may have missed a rare loss: a yes needs {needed}."
    return verdict.answer(judged), sentence


def _why_idle(terms: Terms, scores: np.ndarray, own: bool) -> str:
    stocks = int((~np.isnan(scores)).sum(1).max())
    few = f"No position was taken: at most {stocks} stocks could be traded in any period"
    if stocks < 2:
        return f"{few}."
    if not own and terms.book.kind == "quantile" and stocks < terms.quantiles:
        return f"{few}, which is fewer than the {terms.quantiles} quantiles. Set report.quantiles={stocks}."
    if terms.is_long_only(own) and stocks <= terms.book.top:
        return f"{few}, which leaves no choice of the top {terms.book.top}. Set book.top={stocks // 2}."
    if terms.delays[terms.judged] >= len(scores):
        return "No position was taken: the delay is as long as the scored periods. Lower book.delay."
    return "No position was taken: in every period that had enough stocks, their scores were all the same."
