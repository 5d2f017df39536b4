"""The rows that a date or a calendar period in the settings stands for."""

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.config.dates import calendar_period
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.errors import StiefelError


def rows_in(dates: pd.Index, period: str, key: str) -> range:
    """The rows of a date, month, quarter or year, which the setting `key` names; or that of a day's number."""
    if not isinstance(dates, pd.DatetimeIndex | pd.PeriodIndex):
        if not (period.isdigit() and dates.dtype.kind in "iuf"):
            raise StiefelError(f"{key} cannot be {period!r}: the data's rows are labelled like {dates[0]!r}")
        return range(dates.searchsorted(int(period)), dates.searchsorted(int(period), "right"))
    try:
        span = pd.Period(period)
    except ValueError:
        raise StiefelError(f"{key} cannot be {period!r}: there is no such date") from None
    days = _local(dates)
    return range(days.searchsorted(span.start_time), days.searchsorted(span.end_time, "right"))


def chosen_rows(dates: pd.Index, settings: DataSettings) -> range:
    """Those from `data.start` to `data.end`, both included."""
    first = rows_in(dates, settings.start, "data.start").start if settings.start else 0
    stop = rows_in(dates, settings.end, "data.end").stop if settings.end else len(dates)
    if stop <= first:
        raise StiefelError(
            f"data.start and data.end leave no row of the data, which run from {show_date(dates[0])} to "
            f"{show_date(dates[-1])}"
        )
    return range(first, stop)


def period_starts(dates: pd.Index, every: int | str) -> np.ndarray:
    """The first row of each period, counted from the one that holds the first of `dates`."""
    if isinstance(every, int):
        return np.arange(0, len(dates), every)
    if not isinstance(dates, pd.DatetimeIndex | pd.PeriodIndex):
        raise StiefelError(f"validation.refit_every cannot be {every!r}: the rows have no dates, so give a number")
    unit, length = calendar_period(every)
    units = _local(dates).to_period(unit).asi8
    is_in_calendar = unit == "M" and 12 % length == 0  # so that half-years begin in January and July
    return np.unique((units if is_in_calendar else units - units[0]) // length, return_index=True)[1]


def _local(dates: pd.DatetimeIndex | pd.PeriodIndex) -> pd.DatetimeIndex:
    return dates.to_timestamp() if isinstance(dates, pd.PeriodIndex) else dates.tz_localize(None)
