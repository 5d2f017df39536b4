"""Whether a book pays, and the sentence that says which book that is."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.portfolio.accounts import Account
from stiefel_torch.portfolio.market import IF_FAILED
from stiefel_torch.text import delay_text, periods_text
from stiefel_torch.validation import readings
from stiefel_torch.validation.books.result import LATE, ON_TIME, estimate_in
from stiefel_torch.validation.books.strategy import Strategy
from stiefel_torch.validation.readings import NOT_SHOWN, NOT_TESTED, YES, Assumption, Reading, side_of

Row = Mapping[str, Any]

# About half a year of days. No interval can see a loss that has not happened yet: over 75 days, a book that sells
# insurance against rare crashes seemed to pay in one fair game of eight.
_FEWEST_PERIODS = 120


def pays(
    strategy: Strategy, rows: Sequence[Row], accounts: Mapping[str, Account], periods_held: int
) -> tuple[str, str]:
    """The answer and its sentence. `rows` are the strategy's at the main cost, and `accounts` at the judged timing.

    A `yes` needs real fills, under every treatment. A `no` needs the more generous readings too.
    """
    judged = [row for row in rows if row["timing"] == strategy.judged_timing]
    if not strategy.market.in_money:
        return NOT_TESTED, _spread(_describe(strategy), judged[0])
    sentence, ladder = _evidence(strategy, judged), _real_readings(strategy, accounts)
    if ladder[-1].answer != YES and (objection := readings.objection([*_generous_readings(strategy), *ladder], "pays")):
        return NOT_SHOWN, f"{sentence} {objection}"

    for row in rows:
        if row["leads"] and row["timing"] != strategy.judged_timing:
            sentence += f" Traded {delay_text(row['delay'])}: {_yearly(row)}."
    needed = min(_FEWEST_PERIODS, math.ceil(strategy.market.periods_per_year / 2))
    if ladder[-1].answer == YES and periods_held < needed:
        return NOT_SHOWN, f"{sentence} But {periods_held} periods may have missed a rare loss: a yes needs {needed}."
    return ladder[-1].answer, sentence


def _generous_readings(strategy: Strategy) -> list[Reading]:
    """The yearly return as the file quotes it, and then one period later if that is what is judged."""
    ladder = [_reading(strategy, None, strategy.trade_past_limits(ON_TIME).without_spreads(), timing=ON_TIME)]
    if strategy.judged_timing == LATE:
        ladder.append(_reading(strategy, _same_close(strategy), strategy.trade_past_limits(LATE).without_spreads()))
    return ladder


def _real_readings(strategy: Strategy, accounts: Mapping[str, Account]) -> list[Reading]:
    """The yearly return with real fills, and then with one assumption after another dropped."""
    market, reading = strategy.market, partial(_reading, strategy)
    ladder = [
        reading(readings.NO_LIMITS, accounts[AS_READ].without_spreads()),
        reading(readings.NO_SPREADS, accounts[AS_READ]),
        reading(readings.RIGHT_PRICES, *(accounts[name] for name in accounts if not name.endswith(IF_FAILED))),
        reading(readings.last_price(market.book.delisting_return), *accounts.values()),
    ]
    if strategy.too_soon and not market.linked and ladder[-1].answer == YES:
        ladder.append(reading(_same_close(strategy)))
    if market.book.is_optimal and market.book.long_only and ladder[-1].answer == YES:
        ladder.append(Reading({"yearly_return": strategy.leads_over_no_view(accounts)}, readings.NO_DRIFT))
    return ladder


def _reading(strategy: Strategy, assumption: Assumption | None, *accounts: Account, timing: str = "") -> Reading:
    estimates = [strategy.yearly_return(account, timing or strategy.judged_timing) for account in accounts]
    return Reading({"yearly_return": estimates}, assumption)


def _same_close(strategy: Strategy) -> Assumption:
    return readings.same_close(is_table=strategy.market.labels is not None)


def why_idle(strategy: Strategy) -> str:
    """Why the strategy never took a position."""
    book, stocks = strategy.market.book, int((~np.isnan(strategy.scores)).sum(1).max())
    few = f"No position was taken: at most {stocks} stocks could be traded in any period"
    if stocks < 2:
        return f"{few}."
    if book.is_optimal and strategy.delays[strategy.judged_timing] < len(strategy.scores):
        return "No position was taken: the scores showed too little skill to cover the cost of any trade."
    if not strategy.is_weights and book.kind == "quantile" and stocks < strategy.quantiles:
        return f"{few}, which is fewer than the {strategy.quantiles} quantiles. Set report.quantiles={stocks}."
    if book.kind == "top" and stocks <= book.top:
        return f"{few}, which leaves no choice of the top {book.top}. Set book.top={stocks // 2}."
    if strategy.delays[strategy.judged_timing] >= len(strategy.scores):
        return "No position was taken: the delay is as long as the scored periods. Lower book.delay."
    return "No position was taken: in every period that had enough stocks, their scores were all the same."


def _describe(strategy: Strategy) -> str:
    """The book and its holding period."""
    book = strategy.market.book
    if strategy.is_weights:
        parts = ["The model's own weights, rebalanced every period"]
    elif book.is_optimal:
        side = f"long-only book against {strategy.market.benchmark_name}" if book.long_only else "long-short book"
        parts = [f"The optimiser's {side}", f"rebalanced {book.rebalance.replace('period', 'every period')}"]
    else:
        kinds = {
            "quantile": f"Long the top and short the bottom of {strategy.quantiles} quantiles",
            "proportional": "Long and short in proportion to the score",
            "top": f"Long the top {book.top} against {strategy.market.benchmark_name}, "
            f"replacing up to {book.replace} at a time",
        }
        held = (
            f"held for {periods_text(strategy.holding)}"
            if book.rebalance == "period"
            else f"rebalanced {book.rebalance}"
        )
        parts = [kinds[book.kind], held]
    if book.neutral:
        parts.append("within groups")
    if book.most_traded:
        parts.append(f"in the {book.most_traded:,} most traded stocks")
    if book.min_traded_value:
        parts.append(f"in stocks that trade {book.min_traded_value:,.12g} a period")
    return ", ".join(parts)


def _evidence(strategy: Strategy, judged: Sequence[Row]) -> str:
    """`judged` has the book's row under each treatment."""
    row, borrow_bps = next(row for row in judged if row["leads"]), strategy.market.book.borrow_bps
    costs = f"{row['cost_bps']:g} bp"
    if round(row["spread_cost"], 3):
        costs += f" and {row['spread_cost']:.1%} a year in spreads"
    if capital := strategy.market.book.capital:
        costs += f" and {row['impact_cost']:.1%} a year in impact on a capital of {capital:,.0f}"
    if tax_bps := strategy.market.book.sale_tax_bps:
        costs += f" and {tax_bps:g} bp on sales"
    if borrow_bps:
        costs += f" and {borrow_bps:g} bp a year to borrow"
    text = f"{_describe(strategy)}, traded {delay_text(row['delay'])}, at {costs}: {_yearly(row)}"
    doubting = [treated for treated in judged if _pays(row) and not _pays(treated)]
    other = max(doubting or judged, key=lambda treated: treated["yearly_return"])
    if doubting or other["yearly_return"] - row["yearly_return"] > 1e-3:  # the last digit that is shown
        text += f" {row['treatment']}; and {_yearly(other)} {other['treatment']}"
    return f"{text}."


def _spread(description: str, row: Row) -> str:
    """What can be said of normalised labels."""
    figure = _with_interval(row, ".3g", "")
    return (
        f"{description}: a spread of {figure} in the label's units. The labels are not returns, so this is no profit; "
        "if they are, set table.units."
    )


def _pays(row: Row) -> bool:
    return side_of(estimate_in(row, "yearly_return")) == YES


def _yearly(row: Row) -> str:
    return _with_interval(row, ",.1%", " a year")


def _with_interval(row: Row, form: str, unit: str) -> str:
    return f"{row['yearly_return']:{form}}{unit} ({readings.interval_text(estimate_in(row, 'yearly_return'), form)})"
