"""From a file's numbers to returns. Each row is decided by itself and the rows before it."""

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data import calendars
from stiefel_torch.data.quotes import Reading
from stiefel_torch.data.ticks import set_aside_bad_ticks
from stiefel_torch.data.values import missing_codes, to_fractions
from stiefel_torch.errors import StiefelError


def clean_returns(quotes: pd.DataFrame, kind: str, reading: Reading, settings: DataSettings) -> pd.DataFrame:
    """Simple returns from `quotes`, whose numbers are of the `kind` that `data.values` names."""
    values, dates = quotes.to_numpy(), quotes.index
    values = _without(values, np.isinf(values), "infinite values", reading)
    if kind == "prices":
        values = _without(values, values <= 0, "zero or negative prices", reading)
        values, dates = _trading_prices(values, dates, reading, settings)
        returns = calendars.price_returns(values, dates, quotes.columns, settings.max_gap, reading.set_aside)
        days, dates = calendars.days_between(dates), dates[1:]
    else:
        values = _without(values, missing_codes(values), "codes for missing, such as -99.99", reading)
        values = to_fractions(values, kind, reading)
        days = calendars.days_between(dates)
        days = np.r_[days[0] if len(days) else 1, days]
        trading = _trading_returns(values, reading, settings)
        returns, dates, days = values[trading], dates[trading], days[trading]
    set_aside_bad_ticks(returns, days, settings, reading.set_aside)
    if np.isnan(returns[-1:]).all() and np.isnan(returns).all():
        causes = ", ".join(f"{count:,} {cause}" for cause, count in reading.set_aside.items() if count)
        raise StiefelError(
            f"no return is left from {len(quotes):,} dates of {kind}"
            + (f" ({causes}); check data.values" if causes else "; a return needs two prices in a row")
        )
    return pd.DataFrame(returns, index=dates, columns=quotes.columns, copy=False)


def _without(values: np.ndarray, wrong: np.ndarray, cause: str, reading: Reading) -> np.ndarray:
    count = int(np.count_nonzero(wrong))
    reading.set_aside[cause] += count
    return np.where(wrong, np.nan, values) if count else values


def _trading_prices(
    prices: np.ndarray, dates: pd.Index, reading: Reading, settings: DataSettings
) -> tuple[np.ndarray, pd.Index]:
    """The rows on which the market was open. A move made on a dropped row is part of the next return."""

    def drop(rows: np.ndarray, cause: str) -> None:
        nonlocal prices, dates, quoted
        if rows.any():
            reading.set_aside[cause] += int(rows.sum())
            prices, quoted = (matrix.T.compress(~rows, axis=1).T for matrix in (prices, quoted))
            dates = dates[~rows]

    quoted = ~np.isnan(prices)
    drop(~quoted.any(axis=1), "empty rows")
    if settings.holidays == "drop" and len(prices):
        drop(calendars.thin_rows(np.count_nonzero(quoted, axis=1)), "holiday rows")
        drop(calendars.stale_rows(prices, quoted, dates), "holiday rows")
    return prices, dates


def _trading_returns(returns: np.ndarray, reading: Reading, settings: DataSettings) -> np.ndarray:
    """Which rows to keep: not the empty ones, nor those of nothing but three or more zeros."""
    counts = np.count_nonzero(~np.isnan(returns), axis=1)
    closed = (counts >= 3) & (np.count_nonzero(returns == 0, axis=1) == counts) & (settings.holidays == "drop")
    reading.set_aside["empty rows"] += int((counts == 0).sum())
    reading.set_aside["holiday rows"] += int(closed.sum())
    return (counts > 0) & ~closed
