"""A frame's axes: that dates run down and stocks across, and in which order the dates come."""

import re

import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.dates import DATE_PATTERN, NotDatesError, parse_dates
from stiefel_torch.data.layouts.quotes import show_date
from stiefel_torch.errors import StiefelError

_DATE_LABEL = re.compile(rf"{DATE_PATTERN}|^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$", re.IGNORECASE)
_FIRST_COLUMNS = 8  # among which a long frame has its dates and tickers
_SMALLEST_DATE = 10_000  # a spreadsheet's number for a day in 1927; smaller numbers only count rows
_SHAPE = "returns need dates down the index and stocks across"
LONG = f"this frame has a row for each date and stock, and {_SHAPE}; pass read_bars(frame)"


def check_axes(frame: pd.DataFrame) -> None:
    """Refuse a frame that is empty, long or transposed."""
    if frame.empty:
        raise StiefelError(f"too few days or stocks: the frame has {len(frame)} rows and {frame.shape[1]} columns")
    if isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        return
    first = {names.plain(str(name)) for name in frame.columns[:_FIRST_COLUMNS]}
    if frame.index.nlevels > 1 or (first & set(names.DATE) and first & set(names.STOCK)):
        raise StiefelError(LONG)
    dates_across = isinstance(frame.columns, pd.PeriodIndex) or all(
        _DATE_LABEL.match(str(frame.columns[end])) for end in (0, -1)
    )
    stocks_down = names.plain(str(frame.index.name)) in set(names.STOCK) - {"id", "name"}
    if dates_across or stocks_down:
        raise StiefelError(f"this frame has stocks down and dates across, and {_SHAPE}; pass frame.T")


def row_dates(index: pd.Index) -> pd.Index:
    """What orders the rows: distinct dates without a time zone, or numbers."""
    if index.hasnans:
        raise StiefelError("a row has no date in the index; drop it")
    if isinstance(index, pd.PeriodIndex):
        dates = index.to_timestamp()
    elif isinstance(index, pd.DatetimeIndex):
        local = index.tz_localize(None)
        dates = local if local.is_unique else pd.DatetimeIndex(index.values)  # an hour repeats when clocks go back
    elif not _counts_rows(index):
        dates = _parsed(index)
    elif index.name is not None or (index.is_monotonic_increasing and index.is_unique):
        dates = index
    else:
        raise StiefelError(
            "the index has numbers that do not rise, so the order of time is unclear; "
            "use sort_index() if they count days, or reset_index(drop=True) if the rows are oldest first"
        )
    if dates.has_duplicates:
        date = show_date(index[dates.duplicated()][0])
        raise StiefelError(
            f"the date {date} stands in more than one row; if each is one stock's, pass read_bars(frame)"
        )
    return dates


def _counts_rows(index: pd.Index) -> bool:
    if isinstance(index, pd.RangeIndex | pd.TimedeltaIndex):
        return True
    return index.dtype.kind in "iuf" and index.min() < _SMALLEST_DATE and names.plain(str(index.name)) != "year"


def _parsed(index: pd.Index) -> pd.Index:
    try:
        return parse_dates(index, DataSettings())
    except NotDatesError:
        labels = names.listing([str(label) for label in index[:3]])
        raise StiefelError(
            f"not all of the index ({labels}, ...) is dates, and {_SHAPE}; pass frame.T if these are stocks, "
            "or reset_index(drop=True) if the rows are oldest first"
        ) from None
    except StiefelError:
        raise StiefelError(
            f"the index's dates, such as {index[0]!r}, fit no one order of day and month; "
            "convert them with pd.to_datetime(frame.index, format=...)"
        ) from None
