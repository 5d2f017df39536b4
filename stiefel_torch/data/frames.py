"""Returns handed over in Python: the same checks and marks as a file's, with every row and label kept."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.axes import LONG, check_axes, row_dates
from stiefel_torch.data.files import names
from stiefel_torch.data.market.calendars import frequency
from stiefel_torch.data.market.marks import LARGEST_RETURN, Marks, QuoteFacts, mark_doubts, refuse_returns
from stiefel_torch.data.market.values import frame_is_in_percent, missing_codes
from stiefel_torch.data.panel import Panel, describe
from stiefel_torch.errors import StiefelError

_TELLING_ROWS = 20  # so many returns of one stock are never all gains, unless it is cash; a new listing's few may be
_CASH_GAIN = 0.1  # more than cash gains in a period


def as_panel(data: Any, *, marks: bool = True) -> Panel:
    """A Panel as it is, or a frame or array of returns, checked and marked as a file's are.

    The rows are put oldest first, and none is dropped. The caller's labels are kept, and its data are not changed.
    Percentages become fractions, and prices and gross returns are refused.

    Args:
        data: A pandas frame or an array with dates down and stocks across, or a polars frame or Arrow table with a
            column of dates and one for each stock.
        marks: Whether to mark doubtful returns.
    """
    if isinstance(data, Panel):
        return data
    frame = to_pandas(data)
    if _is_arrow(data):
        frame = _indexed_by_date(frame)
    check_axes(frame)
    values, index, dates = _numbers(frame), frame.index, row_dates(frame.index)
    if not dates.is_monotonic_increasing:
        order = dates.argsort()
        values, index, dates = values[order], index[order], dates[order]
    name, periods_per_year = frequency(dates)
    # Rows without dates may be months, whose returns are larger.
    values = _fractions(values, index, frame.columns, periods_per_year if isinstance(dates, pd.DatetimeIndex) else 12)
    marked = mark_doubts(values, dates, frame.columns, DataSettings(), QuoteFacts()) if marks else Marks()
    returns = pd.DataFrame(values, index, frame.columns, copy=False)
    summary = describe(returns, marked.doubts, "a frame", "frame", frequency=name, periods_per_year=periods_per_year)
    return Panel(returns, summary, marked.doubts, doubts_on_the_day=marked.on_the_day)


def to_pandas(data: Any) -> pd.DataFrame:
    """A pandas frame from itself, from an array, or from any table with the Arrow interface, such as polars's."""
    if isinstance(data, pd.DataFrame):
        return data
    try:
        return pa.table(data).to_pandas(date_as_object=False) if _is_arrow(data) else pd.DataFrame(data, copy=False)
    except (TypeError, ValueError):
        raise StiefelError(
            f"expected a frame or an array of two dimensions, not {type(data).__name__}; read_bars reads a file"
        ) from None


def _is_arrow(data: Any) -> bool:
    return not isinstance(data, pd.DataFrame | pd.Series) and hasattr(data, "__arrow_c_stream__")


def _indexed_by_date(frame: pd.DataFrame) -> pd.DataFrame:
    """An Arrow table has no index, so its dates are a column: of a type for dates, or so named, or the first text."""
    typed = frame.select_dtypes(["datetime", "datetimetz"]).columns
    named = [name for name in frame if names.plain(str(name)) in names.DATE and frame[name].dtype.kind != "f"]
    column = next(iter([*typed, *named, *frame.iloc[:, :1].select_dtypes(exclude="number")]), None)
    return frame if column is None else frame.set_index(column)


def _numbers(frame: pd.DataFrame) -> np.ndarray:
    """The cells in float64, with each stock's history in one stretch of memory, as the engine takes it."""
    values = frame.to_numpy()  # with no dtype, since pandas would turn a column of dates into numbers
    if values.dtype.kind in "fiu":
        return np.asfortranarray(values, np.float64)
    others = frame.select_dtypes(exclude="number")
    try:
        return np.asfortranarray(frame.to_numpy(object, na_value=np.nan), np.float64)
    except (TypeError, ValueError):
        repeats = frame.index.has_duplicates or any(
            2 <= cells.nunique() <= len(frame) / 2 for _, cells in others.items()
        )
        if repeats:
            raise StiefelError(LONG) from None
        wrong = names.listing([str(name) for name in others], 3)
        raise StiefelError(f"returns must be numbers, with dates in the index, unlike {wrong}; use set_index") from None


def _fractions(values: np.ndarray, index: pd.Index, stocks: pd.Index, periods_per_year: float) -> np.ndarray:
    """Simple returns, in which 0.01 is 1%; an error if all of `values`, or one stock's, are something else."""
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    if (lowest < -99).any():
        values = np.where(missing_codes(values), np.nan, values)
    # Cash is as steady as a price, so where there are stocks that lose, those decide.
    loses = lowest < 0
    if frame_is_in_percent(values if loses.all() or not loses.any() else values[:, loses], periods_per_year):
        values = values / 100
    for stock in np.flatnonzero((lowest >= 0) & (highest < np.inf)):
        gains = values[values[:, stock] > 0, stock]
        if len(gains) >= _TELLING_ROWS and np.median(gains) > _CASH_GAIN:
            raise StiefelError(
                f"the values of {stocks[stock]} are large and never negative, so they look like prices or labels; "
                "pass returns alone, as read_returns gives them"
            )
    if (np.fmax(highest, -lowest) > LARGEST_RETURN).any():
        refuse_returns(np.abs(values) > LARGEST_RETURN, pd.DataFrame(values, index, stocks), "make it NaN")
    return values
