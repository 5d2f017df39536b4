"""The backtester: scores -> weights -> positions -> accounts -> `Books`."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings, ReportSettings
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.data.panel import Panel
from stiefel_torch.portfolio.accounts import Account
from stiefel_torch.portfolio.market import Labels, Market
from stiefel_torch.validation.books import attribution, verdict
from stiefel_torch.validation.books.result import Books, Rows, as_frame
from stiefel_torch.validation.books.strategy import Strategy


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
    values. That is judged at least one period late, since nobody can trade at the very close that a score was made
    from.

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
                books = _judged(strategy, model, rows, positions, accounts)
        table += rows
    return replace(books, table=as_frame(table), series=pd.concat(series, ignore_index=True) if series else None)


def _judged(
    strategy: Strategy, model: str, rows: Rows, positions: np.ndarray, accounts: Mapping[str, Account]
) -> Books:
    """Whether the model's strategy pays, and where its profit comes from. The last two are at the judged timing."""
    market, scores, holding = strategy.market, strategy.scores, strategy.holding
    books = Books(model=model, timing=strategy.judged_timing, cost_bps=strategy.costs[0], in_money=market.in_money)
    at_main_cost = [row for row in rows if row["cost_bps"] == books.cost_bps]
    leading = {row["timing"]: row["treatment"] for row in at_main_cost if row["leads"]}
    if books.timing not in leading:
        return replace(books, sentence=verdict.why_idle(strategy))
    pays, sentence = verdict.pays(strategy, at_main_cost, accounts, int(positions.any(1).sum()))

    treatment = leading[books.timing]
    forward = attribution.forward_returns(market, treatment, holding // market.span)
    earned = forward[strategy.delays[books.timing] :]
    quantiles = [
        {"timing": timing} | row
        for timing, delay in strategy.delays.items()
        for row in attribution.by_quantile(
            scores, forward[delay:], strategy.quantiles, strategy.periods_per_year, holding
        )
    ]
    return replace(
        books,
        pays=pays,
        sentence=sentence,
        exposure=attribution.exposure(positions, accounts[treatment].gross * market.span, market, treatment),
        quantiles=as_frame(quantiles),
        largest_gains=as_frame(attribution.largest_gains(positions, market)),
        groups=as_frame(attribution.by_group(positions, scores, earned, market, holding, strategy.long_only)),
        by_liquidity=as_frame(attribution.by_liquidity(scores, earned, market, holding)),
        positions=pd.DataFrame(positions, market.dates, market.stocks, copy=False),
    )
