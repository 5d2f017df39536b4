"""The backtester: scores -> weights -> positions -> accounts -> `Books`."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings, ReportSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.portfolio.accounts import Account
from stiefel_torch.portfolio.market import Labels, Market
from stiefel_torch.portfolio.optimal import check_mandate
from stiefel_torch.validation.books import attribution, fund, verdict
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
    skills: Mapping[str, np.ndarray] | None = None,
    expected_cost_bps: float | None = None,
    in_detail: bool = True,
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
        skills: For the methods that measured it, each row's `Skill`. The optimiser judges the others by their record.
        expected_cost_bps: The cost that the optimiser expects, if it is not the main one.
        in_detail: If false, the books hold only the table, at the judged timing.

    Example:
        >>> books = trade_all({"mine": scores}, bars, model="mine", book=BookSettings(holding=5),
        ...                   report=ReportSettings(cost_bps=10), horizon=1, delay=1)  # doctest: +SKIP
        >>> books.pays, books.headline["sharpe"]  # doctest: +SKIP
    """
    if model not in scores or scores[model].empty:
        return Books(model=model)
    market = Market(panel, len(scores[model]), book, labels)
    check_mandate(market)
    books = Books(model=model)
    table: Rows = []
    series: list[pd.DataFrame] = []
    for method, frame in scores.items():
        skill = (skills or {}).get(method)
        strategy = Strategy(frame, market, report, horizon, delay, method in weights, skill, expected_cost_bps)
        books = replace(books, timing=strategy.judged_timing, cost_bps=strategy.costs[0])
        is_judged, rows = method == model and in_detail, []
        # Each timing of the optimiser is a backtest of its own, so only the model gets both.
        for timing in strategy.delays if is_judged or not book.is_optimal else [strategy.judged_timing]:
            positions, accounts = strategy.trade(timing)
            if positions.any():
                rows += strategy.rows(method, timing, accounts)
                series += strategy.series(method, timing, accounts)
            if is_judged and timing == strategy.judged_timing:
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
    treatment = leading[books.timing]
    if market.book.is_long_only or market.book.is_optimal or market.book.capital:
        books = fund.with_figures(books, strategy, positions, accounts[treatment], treatment)
    pays, sentence = verdict.pays(strategy, at_main_cost, accounts, int(positions.any(1).sum()))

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
        sentence=" ".join([sentence, *fund.warnings(books, market)]),
        exposure=attribution.exposure(positions, accounts[treatment].gross * market.span, market, treatment),
        quantiles=as_frame(quantiles),
        largest_gains=as_frame(attribution.largest_gains(positions, market)),
        groups=as_frame(attribution.by_group(positions, scores, earned, market, holding)),
        by_liquidity=as_frame(attribution.by_liquidity(scores, earned, market, holding)),
        positions=pd.DataFrame(positions, market.dates, market.stocks, copy=False),
    )
