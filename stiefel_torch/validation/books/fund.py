"""What an investment committee asks of the model's book: how it did by year, what it holds, and how large it can be."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.maths.cross_section import inner
from stiefel_torch.portfolio.accounts import Account
from stiefel_torch.portfolio.market import Market
from stiefel_torch.portfolio.optimal import Optimal
from stiefel_torch.portfolio.styles import styles_of
from stiefel_torch.validation.books.performance import performance
from stiefel_torch.validation.books.result import Books, Rows, as_frame, estimate_in, with_interval
from stiefel_torch.validation.books.strategy import Strategy
from stiefel_torch.validation.significance import Estimate, estimate

_HOLDINGS_SHOWN = 10
_SIZES = (0.1, 1, 3, 10)  # times the capital
_USUAL_CAPITAL = 0.0025  # of what the members trade in a period, for a book that has been given none
_MONTH = 21  # periods, for which a book's exposures are alike


def with_figures(books: Books, strategy: Strategy, positions: np.ndarray, account: Account, treatment: str) -> Books:
    """`books` with the fund's figures. The last three arguments are at the judged timing, straight after trading."""
    market, first = strategy.market, strategy.delays[strategy.judged_timing]
    broken = [*filter(None, strategy.policy.breaches.values())] if isinstance(strategy.policy, Optimal) else []
    is_long_only = market.book.is_long_only
    excess = pd.Series(account.net(strategy.costs[0]), market.dates)[first:]
    benchmark = pd.Series(market.benchmark_returns[treatment] if is_long_only else 0.0, market.dates)[first:]
    returns = pd.DataFrame({"fund": excess + benchmark, "benchmark": benchmark})
    active = positions - market.outlook.benchmark if is_long_only else positions
    named = {
        "benchmark": market.benchmark_name if is_long_only else "cash",
        "capital": market.book.capital,
        "breaches": len(broken),
        "breached": dict(Counter(chain.from_iterable(broken))),
    }
    return replace(
        books,
        fund=named | _against_benchmark(excess.to_numpy(), strategy),
        net_value=(1 + returns).cumprod().set_axis(returns.index.astype(str)).rename_axis("date").reset_index(),
        years=as_frame(_by_year(returns, account.turnover[first:], strategy.periods_per_year)),
        holdings=as_frame(_largest_holdings(positions[-1], active[-1], market)),
        styles=as_frame([] if market.labels else _style_exposures(active, market, first)),
        capacity=as_frame(_capacity(strategy, account, treatment)),
    )


def warnings(books: Books, market: Market) -> list[str]:
    """Sentences on the periods outside the mandate, and on a benchmark that may flatter."""
    sentences = [market.price_index] if market.book.is_long_only and market.price_index else []
    if books.fund.get("breaches"):
        limits = ", ".join(f"{limit} in {periods:,}" for limit, periods in books.fund["breached"].items())
        sentences.append(
            f"Too little could be traded to keep the mandate in {books.fund['breaches']:,} periods: {limits}."
        )
    return sentences


def _against_benchmark(excess: np.ndarray, strategy: Strategy) -> dict[str, Any]:
    """The information ratio is the Sharpe ratio of the excess returns, and the tracking error their volatility."""
    figures = performance(excess, strategy.periods_per_year, strategy.holding, strategy.market.span)
    error, squares = figures["volatility"], np.square(excess - excess.mean())
    tracking = Estimate(error)
    variance = estimate(squares / (squares.mean() or 1), _MONTH)  # calm and wild periods come in runs
    if error and variance.low is not None and variance.high is not None:
        tracking = Estimate(error, low=error * max(variance.low, 0) ** 0.5, high=error * variance.high**0.5)
    return (
        with_interval("excess_return", estimate_in(figures, "yearly_return"))
        | with_interval("tracking_error", tracking)
        | with_interval("information_ratio", estimate_in(figures, "sharpe"))
    )


def _by_year(returns: pd.DataFrame, turnover: np.ndarray, periods_per_year: float) -> Rows:
    """Compounded returns. Rows without dates are counted in years from the first."""
    is_dated = isinstance(returns.index, pd.DatetimeIndex)
    years = returns.index.year if is_dated else 1 + np.arange(len(returns)) // max(round(periods_per_year), 1)
    rows = []
    for year, part in returns.assign(turnover=turnover).groupby(years):
        fund, benchmark = (1 + part[["fund", "benchmark"]]).prod() - 1
        error = (part["fund"] - part["benchmark"]).std() * periods_per_year**0.5
        rows.append({
            "year": int(year), "periods": len(part), "fund": fund, "benchmark": benchmark, "excess": fund - benchmark,
            "tracking_error": error, "turnover": part["turnover"].sum(),
        })  # fmt: skip
    return rows


def _largest_holdings(weights: np.ndarray, active: np.ndarray, market: Market) -> Rows:
    """In the last period."""
    largest = np.argsort(-np.abs(weights), kind="stable")[:_HOLDINGS_SHOWN]
    return [
        {"stock": str(market.stocks[stock]), "weight": float(weights[stock]), "active_weight": float(active[stock])}
        for stock in largest
        if weights[stock]
    ]


def _style_exposures(active: np.ndarray, market: Market, first: int) -> Rows:
    """Σ active weight · the stock's z-score in the style."""
    return [
        {"style": style} | with_interval("exposure", estimate(inner(active, scores)[first:], _MONTH))
        for style, scores in styles_of(market).items()
    ]


def _capacity(strategy: Strategy, account: Account, treatment: str) -> Rows:
    """The excess return at several sizes. The optimiser knows each size, and trades less as it grows."""
    market = strategy.market
    if market.traded_value is None:
        return []
    in_a_period = float(np.median((market.traded_value * market.eligible).sum(1)))
    capital = market.book.capital or float(f"{_USUAL_CAPITAL * in_a_period:.0e}")
    rows = []
    for size in (capital * multiple for multiple in _SIZES if capital):
        sized = account if size == market.book.capital else strategy.trade_at_capital(size)[treatment]
        costs = {"impact_cost": sized.impact.mean() * strategy.periods_per_year, "turnover": sized.turnover.mean()}
        excess = with_interval("excess_return", strategy.yearly_return(sized, strategy.judged_timing))
        rows.append({"capital": size} | excess | costs)
    return rows
