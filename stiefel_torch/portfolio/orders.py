"""Today's orders: the policy of the backtest, asked about the period after the data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from stiefel_torch.config.book import BookSettings
from stiefel_torch.data.doubts import AS_READ
from stiefel_torch.data.panel import Panel
from stiefel_torch.portfolio.books import Terms, policy_for
from stiefel_torch.portfolio.market import BASIS_POINT, FIELDS, Market
from stiefel_torch.portfolio.optimal import Optimal, check_mandate
from stiefel_torch.portfolio.policy import Policy
from stiefel_torch.portfolio.positions import simulate

UNKNOWN = "Closed, being absent from the data"
UNSCORED = "Closed, having no score"
HALTED = "Kept, having not traded in the last row"
SILENT = "Kept, having had no price for a month; take it out of the holdings if it is delisted"

_ROUNDING = 1e-6


def policy_through_next_period(scores: np.ndarray, panel: Panel, book: BookSettings, terms: Terms) -> Policy:
    """The policy for the last rows of `scores` (periods, stocks), of which the last is for the period after `panel`."""
    market = Market(_with_next_period(panel), len(scores), book)
    check_mandate(market)
    return policy_for(np.where(market.eligible, scores, np.nan).astype(np.float32, order="C"), market, terms)


def followed_weights(scores: np.ndarray, panel: Panel, book: BookSettings, terms: Terms) -> np.ndarray:
    """The weights of a book that has followed `scores` (dates + 1, stocks) from their start, with every order filled.

    NaN for a stock that is neither scored nor held.
    """
    weights = np.full(scores.shape, np.nan)
    first = int((~np.isnan(scores)).any(1).argmax())
    policy = policy_through_next_period(scores[first:], panel, book, terms)
    positions = simulate(policy, policy.market, None, AS_READ, delay=0).positions
    is_listed = (positions != 0) | (~np.isnan(scores[first:]) & policy.market.eligible)
    np.copyto(weights[first:], positions, where=is_listed)
    return weights


def orders(policy: Policy, holdings: pd.Series, scores: np.ndarray) -> pd.DataFrame:
    """The trades of the policy's last period, from `holdings`. Both are shares of the capital.

    Returns:
        A row for each stock that is held or has one of the `scores`: what is `held`, the `trade`, the `weight` after
        it, and a `note`.
    """
    market, row = policy.market, len(policy.market.dates) - 1
    holdings = holdings.groupby(level=0, sort=False).sum()
    held = holdings.reindex(market.stocks, fill_value=0.0).to_numpy()
    policy.start(market.returns(AS_READ))
    wanted = policy.order(row, held) if held.any() else policy.weights(row, held)  # a new book starts on any day
    weights = held if wanted is None else np.where(market.quoted[row], wanted, held)

    is_scored = ~np.isnan(scores) & market.eligible[row]
    note = np.select(
        [market.halted[row], ~market.quoted[row], ~is_scored & (weights == 0)], [HALTED, SILENT, UNSCORED], ""
    )
    table = pd.DataFrame({"held": held, "weight": weights, "note": note}, market.stocks)
    absent = holdings[~holdings.index.isin(market.stocks) & (holdings != 0)]
    closed = pd.DataFrame({"held": absent, "weight": 0.0, "note": UNKNOWN})
    table = pd.concat([table[is_scored | (held != 0) | (weights != 0)], closed])
    return table.assign(trade=table["weight"] - table["held"]).rename_axis("stock")


def breaches(policy: Policy) -> list[str]:
    """The limits that its last order could not keep."""
    return policy.breaches.get(len(policy.market.dates) - 1, []) if isinstance(policy, Optimal) else []


def in_lots(table: pd.DataFrame, market: Market, prices: np.ndarray, cost_bps: float) -> pd.DataFrame:
    """`orders` in whole lots at these `prices`, with each one's `side`, `shares`, `value` and expected `cost` in money.

    A stock that the data lack has no price, so its order is only a value.
    """
    book, row = market.book, len(market.dates) - 1
    assert book.capital is not None
    stocks = market.stocks.get_indexer(table.index)
    lot = np.where(stocks >= 0, prices[stocks], np.nan) * book.lot / book.capital  # as a share of the capital
    held, wanted = table["held"].to_numpy(), table["trade"].to_numpy()
    # Rounding takes no weight past the mandate's bounds, or further past them than it was meant to be.
    largest = np.maximum(book.max_weight or np.inf, np.abs(held + wanted))
    fewest, most = ((0 if book.is_long_only else -largest) - held) / lot, (largest - held) / lot
    lots = _whole_lots(wanted / lot, fewest, most, lot)
    trade = np.where(np.isnan(lots), wanted, lots * lot) + 0.0  # and not -0.0
    cost = market.expected_costs(row, stocks, cost_bps * BASIS_POINT).of(trade)
    return table.assign(
        trade=trade,
        weight=np.where(abs(held + trade) < _ROUNDING / 10, 0, held + trade),
        side=np.select([trade > 0, trade < 0], ["buy", "sell"], ""),
        shares=pd.array(np.abs(lots) * book.lot, "Int64"),
        value=(np.abs(trade) * book.capital).round(2),
        cost=np.where(stocks >= 0, cost * book.capital, np.nan).round(2),
    )


def _whole_lots(wanted: np.ndarray, fewest: np.ndarray, most: np.ndarray, lot: np.ndarray) -> np.ndarray:
    """Whole numbers near the `wanted` lots, from `fewest` to `most`, that spend no more cash than was meant."""
    lots = np.maximum(np.floor(wanted + _ROUNDING), np.ceil(fewest - _ROUNDING))
    cash = np.nansum((wanted - lots) * lot)
    for stock in np.argsort(wanted - lots):  # odd lots that stay unsold bring in less, so less is bought
        if cash < -_ROUNDING and lots[stock] > 0:
            lots[stock] -= 1
            cash += lot[stock]
    # The cash that rounding down has left goes to the orders that lost the largest part of a lot.
    for stock in np.argsort(lots - wanted):
        if wanted[stock] - lots[stock] > _ROUNDING and lots[stock] + 1 <= most[stock] and lot[stock] <= cash:
            lots[stock] += 1
            cash -= lot[stock]
    return lots


def _with_next_period(panel: Panel) -> Panel:
    """`panel` with one more row, in which nothing is known yet. For daily data, it is dated the next weekday."""
    dates = panel.returns.index
    if isinstance(dates, pd.DatetimeIndex) and len(dates) > 1:
        step = pd.Series(dates[-20:]).diff().median()
        skips_weekends = step == pd.Timedelta(days=1) and dates.day_of_week.max() < 5
        dates = dates.append(dates[-1:] + (pd.offsets.BDay() if skips_weekends else step))
    else:
        dates = dates.append(dates[-1:] + 1) if dates.dtype.kind in "iu" else pd.RangeIndex(len(dates) + 1)

    def longer(values: np.ndarray | None, unknown: float) -> np.ndarray | None:
        return None if values is None else np.concatenate([values, np.full_like(values[:1], unknown)])

    def frame(values: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(longer(values.to_numpy(), np.nan), dates, values.columns, copy=False)

    return replace(
        panel,
        returns=frame(panel.returns),
        fields={name: frame(values) for name, values in panel.fields.items() if name in FIELDS},
        doubts=longer(panel.doubts, 0),
        doubts_on_the_day=None,
        members=longer(panel.members, False),
        benchmark=longer(panel.benchmark, np.nan),
    )
