"""From a file's numbers to returns. Each row is decided by itself and the rows before it."""

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.layouts.quotes import Quotes, Reading
from stiefel_torch.data.market import calendars
from stiefel_torch.data.market.ticks import set_aside_bad_ticks
from stiefel_torch.data.market.values import missing_codes, to_fractions
from stiefel_torch.errors import StiefelError

_FIRST_STOCKS = 16  # enough to show at a glance that most rows have a move


def clean_returns(quotes: Quotes, kind: str, reading: Reading, settings: DataSettings) -> pd.DataFrame:
    """Simple returns from `quotes`, whose numbers are of the `kind` that `data.values` names."""
    values, dates = quotes.values, quotes.dates
    # The challenge's returns come cleaned, and its metric counts every day as a lag.
    as_given = reading.layout == "challenge" and kind != "prices"
    automatic = {"holidays": "keep" if as_given else "drop", "bad_ticks": "limits" if as_given else "all"}
    settings = settings.model_copy(
        update={key: own for key, own in automatic.items() if getattr(settings, key) == "auto"}
    )
    _mask(values, np.isinf(values), "infinite values", reading)
    if kind == "prices":
        _mask(values, values <= 0, "zero or negative prices", reading)
        values, dates = _trading_prices(values, dates, reading, settings)
        returns = calendars.price_returns(values, dates, quotes.stocks, settings.max_gap, reading.set_aside)
        days, dates = calendars.days_between(dates), dates[1:]
    else:
        _mask(values, missing_codes(values), "codes for missing, such as -99.99", reading)
        values = to_fractions(values, kind, reading)
        days = calendars.days_between(dates)
        days = np.r_[days[0] if len(days) else 1, days]
        trading = _trading_returns(values, reading, settings)
        returns, dates, days = values if trading.all() else values[trading], dates[trading], days[trading]
    set_aside_bad_ticks(returns, days, settings, reading.set_aside)
    if np.isnan(returns[-1:]).all() and np.isnan(returns).all():
        causes = ", ".join(f"{count:,} {cause}" for cause, count in reading.set_aside.items() if count)
        raise StiefelError(
            f"no return is left from {len(quotes.dates):,} dates of {kind}"
            + (f" ({causes}); check data.values" if causes else "; a return needs two prices in a row")
        )
    return pd.DataFrame(returns, index=dates, columns=quotes.stocks, copy=False)


def _mask(values: np.ndarray, wrong: np.ndarray, cause: str, reading: Reading) -> None:
    if count := int(np.count_nonzero(wrong)):
        reading.set_aside[cause] += count
        np.copyto(values, np.nan, where=wrong)


def _trading_prices(
    prices: np.ndarray, dates: pd.Index, reading: Reading, settings: DataSettings
) -> tuple[np.ndarray, pd.Index]:
    """The rows on which the market was open. A move made on a dropped row is part of the next return."""
    quoted = ~np.isnan(prices)

    def drop(rows: np.ndarray, cause: str) -> None:
        nonlocal prices, dates, quoted
        if rows.any():
            reading.set_aside[cause] += int(rows.sum())
            prices, quoted = (matrix.T.compress(~rows, axis=1).T for matrix in (prices, quoted))
            dates = dates[~rows]

    drop(~quoted.any(axis=1), "empty rows")
    if settings.holidays == "drop" and len(prices):
        drop(calendars.thin_rows(calendars.count_rows(quoted)), "holiday rows")
        drop(calendars.stale_rows(prices, quoted, dates), "holiday rows")
    return prices, dates


def _trading_returns(returns: np.ndarray, reading: Reading, settings: DataSettings) -> np.ndarray:
    """Which rows to keep: not the empty ones, nor those of nothing but three or more zeros."""
    keep = np.ones(len(returns), bool)
    still = np.flatnonzero(~(np.abs(returns[:, :_FIRST_STOCKS]) > 0).any(axis=1))
    still = still[~(np.abs(returns[still]) > 0).any(axis=1)]
    counts = calendars.count_rows(~np.isnan(returns[still]))
    closed = (counts >= 3) & (settings.holidays == "drop")
    reading.set_aside["empty rows"] += int((counts == 0).sum())
    reading.set_aside["holiday rows"] += int(closed.sum())
    keep[still[closed | (counts == 0)]] = False
    return keep
