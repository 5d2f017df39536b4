"""A file's numbers by date and stock: sorted, with duplicates merged, and not yet cleaned."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.limits import check_panel_size
from stiefel_torch.data.table import as_text
from stiefel_torch.errors import StiefelError


@dataclass
class Reading:
    """The choices made while a file is read, and what is set aside, by cause."""

    layout: str = ""
    table: str = ""
    columns: list[str] = field(default_factory=list)
    has_percent_signs: bool = False
    unused_columns: list[str] = field(default_factory=list)
    set_aside: Counter[str] = field(default_factory=Counter)


def from_matrix(values: np.ndarray, dates: pd.Index, stocks: list[str], reading: Reading) -> pd.DataFrame:
    """`values`, of shape (dates, stocks), in date order; the stocks keep theirs."""
    stock_codes, distinct = pd.factorize(pd.Index(stocks))
    if _days(dates).is_unique and len(distinct) == len(stocks):
        frame = pd.DataFrame(values, index=_days(dates), columns=distinct, copy=False)
        return frame if frame.index.is_monotonic_increasing else frame.sort_index()
    rows, columns = np.nonzero(~np.isnan(values))
    return _spread(values[rows, columns], dates, rows, distinct, stock_codes[columns], reading)


def from_records(
    values: np.ndarray,
    dates: tuple[pd.Index, np.ndarray],
    stocks: pa.ChunkedArray,
    reading: Reading,
    settings: DataSettings,
) -> pd.DataFrame:
    """One value for each row of (date, stock). Stocks are sorted, so that the order of the rows does not matter."""
    encoded = pc.dictionary_encode(as_text(stocks)).combine_chunks()
    ranks, distinct = pd.factorize(pd.Index(encoded.dictionary.to_pylist()), sort=True)
    check_panel_size(_days(dates[0]).nunique(), len(distinct), settings)
    return _spread(values, *dates, distinct, ranks[encoded.indices.to_numpy()], reading, settings)


def show_date(date: object) -> str:
    """A date without a time of midnight."""
    return str(date).removesuffix(" 00:00:00")


def _days(dates: pd.Index) -> pd.Index:
    return dates.normalize() if isinstance(dates, pd.DatetimeIndex) else dates


def _spread(
    values: np.ndarray,
    dates: pd.Index,
    date_codes: np.ndarray,
    stocks: pd.Index,
    stock_codes: np.ndarray,
    reading: Reading,
    settings: DataSettings | None = None,
) -> pd.DataFrame:
    """Place each value at its date and stock. Where no stock has two times in a day, the times are dropped."""
    if not (quoted := ~np.isnan(values)).all():
        values, date_codes, stock_codes = values[quoted], date_codes[quoted], stock_codes[quoted]
    if not _days(dates).equals(dates):
        days = pd.factorize(_days(dates))[0]
        times = dates.asi8[date_codes]
        seen = np.zeros((days.max() + 1, len(stocks)), np.int64)
        seen[days[date_codes], stock_codes] = times
        if (seen[days[date_codes], stock_codes] == times).all():
            dates = _days(dates)
    ranks, index = pd.factorize(dates, sort=True)
    if settings:
        check_panel_size(len(index), len(stocks), settings)
    rows = ranks[date_codes]
    matrix = np.full((len(index), len(stocks)), np.nan, order="F")
    matrix[rows, stock_codes] = values
    if repeats := len(values) - int(np.count_nonzero(~np.isnan(matrix))):
        kept = matrix[rows, stock_codes]
        if (conflicts := ~np.isclose(kept, values, rtol=1e-12, atol=0)).any():
            at = int(conflicts.argmax())
            raise StiefelError(
                f"conflicting duplicate rows: {stocks[stock_codes[at]]!r} on {show_date(index[rows[at]])} is both "
                f"{float(values[at])} and {float(kept[at])}; remove one"
            )
        reading.set_aside["repeated values"] += repeats
    return pd.DataFrame(matrix, index=index, columns=stocks, copy=False)
