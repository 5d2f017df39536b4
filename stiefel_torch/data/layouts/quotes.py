"""A file's numbers by date and stock: sorted, with duplicates merged, and not yet cleaned."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.cells import as_codes
from stiefel_torch.data.files.limits import check_panel_size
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


@dataclass(frozen=True)
class Quotes:
    """A file's numbers by date and stock. Cleaning may overwrite the arrays, to spare a copy.

    Attributes:
        values: The prices or returns, in float64, of shape (dates, stocks), with NaN for none.
        dates: Ascending and distinct.
        stocks: Distinct names.
        fields: float32 arrays of the same shape: any of open, high, low, close and volume, and further named inputs.
            Prices are adjusted as the close is, and so is volume where the file gives a split factor.
        volume: Volume, whenever the file has it, even if it is not among `fields`: it is evidence of a trade.
        adjusted: Whether the file says that `values` allow for splits, by a column's name or with a factor.
    """

    values: np.ndarray
    dates: pd.Index
    stocks: pd.Index
    fields: dict[str, np.ndarray] = field(default_factory=dict)
    volume: np.ndarray | None = None
    adjusted: bool = False


def from_matrix(values: np.ndarray, dates: pd.Index, stocks: list[str], reading: Reading) -> Quotes:
    """`values`, of shape (dates, stocks), in date order; the stocks keep theirs."""
    stock_codes, distinct = pd.factorize(pd.Index(stocks))
    if _days(dates).is_unique and len(distinct) == len(stocks):
        if dates.is_monotonic_increasing:
            return Quotes(values, _days(dates), distinct)
        return Quotes(values[dates.argsort()], _days(dates).sort_values(), distinct)
    rows, columns = np.nonzero(~np.isnan(values))
    return _spread(values[rows, columns], dates, rows, distinct, stock_codes[columns], reading)


def from_records(
    values: np.ndarray,
    dates: tuple[pd.Index, np.ndarray],
    stocks: pa.ChunkedArray,
    reading: Reading,
    settings: DataSettings,
) -> Quotes:
    """One value for each row of (date, stock). Stocks are sorted, so that the order of the rows does not matter."""
    encoded = as_codes(stocks).chunk(0)
    codes = encoded.indices.to_numpy()
    ranks, distinct = pd.factorize(_one_spelling(encoded.dictionary.to_pylist(), codes, dates[1]), sort=True)
    check_panel_size(_days(dates[0]).nunique(), len(distinct), settings)
    return _spread(values, *dates, distinct, ranks.astype(np.int32)[codes], reading, settings)


def show_date(date: object) -> str:
    """A date without a time of midnight."""
    return str(date).removesuffix(" 00:00:00")


def _one_spelling(tickers: list[str], codes: np.ndarray, date_codes: np.ndarray) -> pd.Index:
    """`aapl` is `AAPL`, under the commoner spelling, unless both have a row on one date, as `CpK` and `CPK` may."""
    spelt = pd.Series(tickers, dtype=str)
    folded = spelt.str.normalize("NFKC").str.casefold()
    for _, group in spelt[folded.duplicated(keep=False)].groupby(folded):
        rows = np.isin(codes, group.index)
        quotes = pd.DataFrame({"date": date_codes[rows], "code": codes[rows]}).drop_duplicates()
        if quotes["date"].is_unique:
            spelt[group.index] = tickers[quotes["code"].mode()[0]]
    return pd.Index(spelt)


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
) -> Quotes:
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
    rows = ranks.astype(np.int32)[date_codes]
    matrix = np.full((len(index), len(stocks)), np.nan, order="F")
    matrix[rows, stock_codes] = values
    if repeats := len(values) - int(np.count_nonzero(~np.isnan(matrix))):
        kept = matrix[rows, stock_codes]
        if (conflicts := ~np.isclose(kept, values, rtol=1e-12, atol=0)).any():
            at = int(conflicts.argmax())
            raise StiefelError(
                f"conflicting duplicate rows: {stocks[stock_codes[at]]!r} on {show_date(index[rows[at]])} is both "
                f"{float(values[at])} and {float(kept[at])}; remove one, or check data.stock_column"
            )
        reading.set_aside["repeated values"] += repeats
    return Quotes(matrix, index, stocks)
