"""Trading calendars: the frequency, and which rows are not periods of their own."""

import numpy as np
import pandas as pd

LONGEST_CLOSURE_DAYS = 12  # Chinese New Year with its weekends, the longest regular holiday of a large exchange
_NEARLY_A_YEAR = 360  # days
_USUAL_ROWS = 21  # a month of days
_THIN_SHARE = 1 / 8  # vendors leave a stray quote or two on a holiday; a second exchange in the file is larger
_STALE_SHARE = 1 / 4  # below the third of Chinese stocks that still moved in the suspensions of July 2015
_SAMPLE_STOCKS = 32
# The name, the number in a year, and pandas's code for the calendar's own periods of that length.
_PERIODS = (
    ("weekly", 52, "W"),
    ("fortnightly", 26, ""),
    ("monthly", 12, "M"),
    ("quarterly", 4, "Q"),
    ("half-yearly", 2, "Q"),
    ("yearly", 1, "Y"),
)


def frequency(dates: pd.Index) -> tuple[str, float]:
    """The frequency of ascending `dates` in words, and the rows in a year. Day labels are taken as trading days."""
    if not isinstance(dates, pd.DatetimeIndex):
        return "day labels", 252.0
    days, bars = np.unique(dates.to_numpy().astype("datetime64[D]").view(np.int64), return_counts=True)
    step = float(np.median(np.diff(days))) if len(days) > 1 else 1.0
    if step <= 4:
        name, per_year = "daily", _trading_days(days)
    else:
        name, per_year, _ = _period(step)
    if len(days) == len(dates):
        return name, float(per_year)
    # The first and last days may be cut short.
    per_day = float(np.median(bars[1:-1]) if len(bars) > 2 else bars.max())
    return f"intraday, {per_day:g} bars a day", per_year * per_day


def _trading_days(days: np.ndarray) -> float:
    """How many of these day numbers fall in a year, leaving out holes in the file. Under a year shows no calendar."""
    steps = np.diff(days)
    steps = steps[steps <= LONGEST_CLOSURE_DAYS]
    if steps.sum() >= _NEARLY_A_YEAR:
        return float(round(365.25 / steps.mean()))
    trades_all_week = (np.bincount(days % 7, minlength=7) > len(days) / 14).all()
    return 365.0 if trades_all_week else 252.0


def days_between(dates: pd.Index) -> np.ndarray:
    """The days from each date to the next; 1 between day labels."""
    if isinstance(dates, pd.DatetimeIndex):
        return np.diff(dates.to_numpy()) / np.timedelta64(1, "D")
    return np.ones(max(len(dates) - 1, 0))


def days_spanned(dates: pd.Index) -> np.ndarray:
    """The days that each row's return spans. The first is taken to be like the second."""
    steps = days_between(dates)
    return np.concatenate([steps[:1], steps]) if len(steps) else np.ones(len(dates))


def count_rows(flags: np.ndarray) -> np.ndarray:
    """How many flags of each row are set; several times as fast as `count_nonzero` along an axis."""
    return np.einsum("ij->i", flags.view(np.uint8), dtype=np.int32)


def usual(series: np.ndarray, first: float) -> np.ndarray:
    """For each row, the median of the 21 before it; `first` where there are none."""
    medians = pd.Series(series, dtype=float).rolling(_USUAL_ROWS, min_periods=1).median().to_numpy()
    return np.r_[first, medians][:-1]


def split_periods(quoted: np.ndarray, dates: pd.Index) -> list[np.ndarray]:
    """Runs of rows that are one period, dated differently for different stocks: 29 and 30 April in a monthly file.

    Such rows lie in one calendar week, month, quarter or year, whichever is the step from a stock's quote to its next,
    and no stock is quoted in two of them.
    """
    if not isinstance(dates, pd.DatetimeIndex):
        return []
    sample = quoted[:, :: max(1, quoted.shape[1] // _SAMPLE_STOCKS)]
    elapsed = days_spanned(dates).cumsum()
    steps = np.concatenate([np.diff(elapsed[rows]) for rows in sample.T])
    if not len(steps) or not (code := _period(float(np.median(steps)))[2]):
        return []
    runs = np.split(np.arange(len(dates)), np.flatnonzero(np.diff(dates.to_period(code).asi8)) + 1)
    return [rows for rows in runs if len(rows) > 1 and quoted[rows].sum(axis=0).max() == 1]


def thin_rows(counts: np.ndarray) -> np.ndarray:
    """Rows on which under an eighth of the usual number of stocks is quoted."""
    return counts < _THIN_SHARE * usual(counts, first=0)


def stale_rows(prices: np.ndarray, quoted: np.ndarray, dates: pd.Index) -> np.ndarray:
    """Days on which under a quarter of the usual share of prices moves, and three or more stocks fewer than usual."""
    compared = count_rows(quoted[1:] & quoted[:-1])
    moved = compared - count_rows(prices[1:] == prices[:-1])
    expected = compared * usual(moved / np.maximum(compared, 1), first=1)
    is_stale = (moved < _STALE_SHARE * expected) & (expected - moved >= 3)
    speaks_for_row = 2 * compared >= count_rows(quoted[1:])
    return np.r_[False, is_stale & speaks_for_row & (days_between(dates) >= 1)]


def closed_rows(unchanged: np.ndarray, quoted: np.ndarray) -> np.ndarray:
    """Rows of returns that hold three or more zeros, and nothing else."""
    zeros = count_rows(unchanged)
    return (zeros >= 3) & (zeros == count_rows(quoted))


def _period(days: float) -> tuple[str, float, str]:
    """The entry of `_PERIODS` that lasts within 15% of `days`, or one made to fit."""
    near = (period for period in _PERIODS if abs(days * period[1] / 365.25 - 1) < 0.15)
    return next(near, (f"every {days:g} days", 365.25 / days, ""))
