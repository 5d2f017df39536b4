"""From Quotes to a Panel: the steps of this folder, in their order."""

from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.layouts.quotes import VALUE, Quotes, ReadLog
from stiefel_torch.data.market import cleaning
from stiefel_torch.data.market.calendars import frequency
from stiefel_torch.data.market.marks import LARGEST_RETURN, Marks, QuoteFacts, mark_doubts, refuse_returns
from stiefel_torch.data.market.values import check_values, find_values
from stiefel_torch.data.panel import Panel, describe
from stiefel_torch.errors import StiefelError


def build_panel(quotes: Quotes, reading: ReadLog, settings: DataSettings, source: str) -> Panel:
    """The returns, fields and doubts of `quotes`, whose arrays are overwritten."""
    date_count = len(quotes.dates)
    quotes = cleaning.one_row_a_period(quotes, reading)
    kind = _kind(quotes, reading, settings)
    # The challenge's returns come cleaned, and its metric counts every day as a lag.
    as_given = reading.layout == "challenge" and kind != "prices"
    drop_holidays = settings.holidays == "drop" or (settings.holidays == "auto" and not as_given)
    quotes = cleaning.valid_numbers(quotes, kind, reading)
    quotes, last_rows = cleaning.trading_rows(quotes, kind, reading, drop_holidays=drop_holidays)

    priced = None
    if kind == "prices":
        priced = ~np.isnan(quotes.values)
        cleaning.price_returns(quotes.values)
    idle = cleaning.set_aside_days_without_trade(quotes, reading)
    if priced is not None and idle is not None:
        priced &= ~idle
    _refuse_nothing(quotes.values, date_count, kind, reading)
    delisted = cleaning.apply_delistings(quotes, kind, reading)
    evidence = QuoteFacts(quotes.fields, quotes.adjusted, priced)
    marks = _marks(quotes, evidence, settings, as_given=as_given)

    rows = slice(1 if kind == "prices" else 0, None)  # the first prices have no return
    dates = quotes.dates[rows]
    doubts, on_the_day = (None if marked is None else marked[rows] for marked in marks)

    def frame(values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values[rows], dates, quotes.stocks, copy=False)

    returns, fields = frame(quotes.values), {name: frame(values) for name, values in quotes.fields.items()}
    name, periods_per_year = frequency(quotes.dates)
    facts: dict[str, Any] = {
        "frequency": name,
        "periods_per_year": settings.periods_per_year or periods_per_year,
        "values": kind,
        "table": reading.table,
        "columns": reading.columns,
        "roles": {role.strip("<>"): name for role, name in reading.roles.items() if name and role != VALUE},
        "unused_columns": reading.unused_columns,
        "fields": list(fields),
        "indices": reading.indices,
        "set_aside": dict(+reading.set_aside),
        "dropped_last_rows": last_rows,
        "delisted": delisted,
    }
    summary = describe(returns, doubts, source, reading.layout, **facts)
    return Panel(returns, summary, doubts, fields, doubts_on_the_day=on_the_day, last_prices=quotes.last_prices)


def _kind(quotes: Quotes, reading: ReadLog, settings: DataSettings) -> str:
    """`data.values`, found or checked."""
    if settings.values == "auto":
        return find_values(quotes.values, settings.periods_per_year or frequency(quotes.dates)[1], reading)
    check_values(quotes.values, settings.values)
    return settings.values


def _marks(quotes: Quotes, evidence: QuoteFacts, settings: DataSettings, *, as_given: bool) -> Marks:
    """Mark the returns. One that no price can make is marked and held within bounds, or else it is an error."""
    returns, unmarked = quotes.values, as_given and settings.bad_ticks == "auto"
    if unmarked or settings.bad_ticks == "none":
        frame = pd.DataFrame(returns, quotes.dates, quotes.stocks, copy=False)
        advice = "correct it, check data.values, or set data.bad_ticks=limits to have it marked"
        refuse_returns((returns < -1) | (returns > LARGEST_RETURN), frame, advice)
    if unmarked:
        return Marks()
    np.clip(returns, -LARGEST_RETURN, LARGEST_RETURN, out=returns)
    return mark_doubts(returns, quotes.dates, quotes.stocks, settings, evidence)


def _refuse_nothing(returns: np.ndarray, date_count: int, kind: str, reading: ReadLog) -> None:
    if np.isnan(returns[-1:]).all() and np.isnan(returns).all():
        causes = ", ".join(f"{count:,} {cause}" for cause, count in reading.set_aside.items() if count)
        raise StiefelError(
            f"no return is left from {date_count:,} dates of {kind}"
            + (f" ({causes}); check data.values" if causes else "; a return needs two prices")
        )
