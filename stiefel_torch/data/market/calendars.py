"""Trading calendars: the frequency, holiday rows, and which prices are neighbours. No rule reads a later row."""

from collections import Counter

import numpy as np
import pandas as pd

_USUAL_ROWS = 21
_THIN_SHARE = 1 / 8
_STALE_SHARE = 1 / 4
_EXCHANGE_SHARE = 1 / 5
_LONGEST_CLOSURE_DAYS = 12
_BLOCK_STOCKS = 32
_PERIODS = (("weekly", 52), ("fortnightly", 26), ("monthly", 12), ("quarterly", 4), ("half-yearly", 2), ("yearly", 1))


def frequency(dates: pd.Index) -> tuple[str, float]:
    """The frequency in words, and the number of rows in a year. Day labels are taken as trading days."""
    if not isinstance(dates, pd.DatetimeIndex):
        return "day labels", 252.0
    bars = dates.normalize().value_counts().sort_index()
    gap = float(np.median(days_between(bars.index))) if len(bars) > 1 else 1.0
    if gap <= 4:
        trades_all_week = (np.bincount(bars.index.day_of_week, minlength=7) > len(bars) / 14).all()
        name, days = "daily", 365.0 if trades_all_week else 252.0
    else:
        near = (period for period in _PERIODS if abs(gap * period[1] / 365.25 - 1) < 0.15)
        name, days = next(near, (f"every {gap:g} days", 365.25 / gap))
    if len(bars) == len(dates):
        return name, float(days)
    # The first and last days may be cut short.
    per_day = float(bars.iloc[1:-1].median() if len(bars) > 2 else bars.max())
    return f"intraday, {per_day:g} bars a day", days * per_day


def days_between(dates: pd.Index) -> np.ndarray:
    """The days from each date to the next; 1 between day labels."""
    if isinstance(dates, pd.DatetimeIndex):
        return np.diff(dates.to_numpy()) / np.timedelta64(1, "D")
    return np.ones(max(len(dates) - 1, 0))


def count_rows(flags: np.ndarray) -> np.ndarray:
    """How many flags of each row are set; several times as fast as `count_nonzero` along an axis."""
    return np.einsum("ij->i", flags.view(np.uint8), dtype=np.int32)


def thin_rows(counts: np.ndarray) -> np.ndarray:
    """Rows on which under an eighth of the usual number of stocks is quoted."""
    return counts < _THIN_SHARE * _usual(counts, first=0)


def stale_rows(prices: np.ndarray, quoted: np.ndarray, dates: pd.Index) -> np.ndarray:
    """Days on which under a quarter of the usual share of prices moves, and three or more stocks fewer than usual."""
    compared = count_rows(quoted[1:] & quoted[:-1])
    moved = compared - count_rows(prices[1:] == prices[:-1])
    expected = compared * _usual(moved / np.maximum(compared, 1), first=1)
    is_stale = (moved < _STALE_SHARE * expected) & (expected - moved >= 3)
    speaks_for_row = 2 * compared >= count_rows(quoted[1:])
    return np.r_[False, is_stale & speaks_for_row & (days_between(dates) >= 1)]


def price_returns(
    prices: np.ndarray, dates: pd.Index, stocks: pd.Index, max_gap: int, set_aside: Counter[str]
) -> np.ndarray:
    """p[t] / p[t - 1] - 1, written over `prices[1:]`. A return spans an exchange's holiday, but not a gap."""
    quoted = ~np.isnan(prices)
    stock, last, row = _gaps(quoted)
    elapsed = np.r_[0, np.cumsum(days_between(dates))]
    is_short = (elapsed[row] - elapsed[last] <= _LONGEST_CLOSURE_DAYS) & (row - last > 1)
    spanned = (is_short & _closed_together(quoted, stocks, stock, last, row)) | (row - last - 1 <= max_gap)
    stock, last, row = stock[spanned], last[spanned], row[spanned]
    returns = prices[1:]
    with np.errstate(over="ignore"):
        resumed = prices[row, stock] / prices[last, stock] - 1
        for first in range(0, prices.shape[1], _BLOCK_STOCKS):
            block = prices[:, first : first + _BLOCK_STOCKS]
            np.subtract(block[1:] / block[:-1], 1, out=block[1:])
    returns[row - 1, stock] = resumed
    set_aside["returns across a gap"] += int((~spanned).sum())

    steps = days_between(dates)
    holes = steps > np.maximum(_LONGEST_CLOSURE_DAYS, 1.75 * _usual(steps, first=np.inf))
    set_aside["returns across a gap"] += int(np.count_nonzero(~np.isnan(returns[holes])))
    returns[holes] = np.nan
    return returns


def _usual(series: np.ndarray, first: float) -> np.ndarray:
    """The median of the preceding rows; `first` where there are none."""
    medians = pd.Series(series, dtype=float).rolling(_USUAL_ROWS, min_periods=1).median().to_numpy()
    return np.r_[first, medians][:-1]


def _gaps(quoted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each run of missing prices between two quotes: the stock, the row before the run, and the row after it."""
    stock, row = np.divmod(np.flatnonzero((quoted[1:] != quoted[:-1]).T), max(len(quoted) - 1, 1))
    stops = np.flatnonzero(quoted[row[:-1], stock[:-1]] & (stock[1:] == stock[:-1]))
    return stock[stops], row[stops], row[stops + 1] + 1


def _closed_together(
    quoted: np.ndarray, stocks: pd.Index, stock: np.ndarray, last: np.ndarray, row: np.ndarray
) -> np.ndarray:
    """Which gaps are an exchange's holiday: shared by a fifth of the stocks and one more, or by a whole suffix."""
    if not len(stock):
        return np.zeros(0, bool)
    suffixes = pd.factorize(stocks.str.extract(r"\.([A-Za-z]{1,3})$", expand=False).fillna(""))[0]
    gaps = pd.DataFrame({"last": last, "row": row, "suffix": suffixes[stock]})
    together = gaps.groupby(["last", "row"]).transform("size").to_numpy()
    on_exchange = gaps.groupby(["last", "row", "suffix"]).transform("size").to_numpy()
    listed = np.stack([quoted[:, suffixes == suffix].sum(axis=1) for suffix in range(suffixes.max() + 1)], axis=1)
    is_large = together >= _EXCHANGE_SHARE * listed.sum(axis=1)[last] + 1
    return is_large | (on_exchange >= np.maximum(2, 0.8 * listed[last, suffixes[stock]]))
