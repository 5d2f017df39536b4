"""Numbers put in their places, by date and stock. Each function takes them by role, and gives `Quotes`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.cells import as_codes
from stiefel_torch.data.files.limits import check_panel_size
from stiefel_torch.data.layouts.quotes import DELISTING, VALUE, Quotes, ReadLog, show_date
from stiefel_torch.data.layouts.times import has_times, trading_days
from stiefel_torch.errors import StiefelError

# The distinct labels, and each number's position among them.
Coded = tuple[pd.Index, np.ndarray]


class ConflictError(StiefelError):
    """One stock has two values on one date. `rows` holds the positions of two such numbers, as they were given."""

    rows: tuple[int, int] = (0, 0)


def from_matrices(
    fields: Mapping[str, np.ndarray], dates: pd.Index, stocks: list[str], reading: ReadLog, settings: DataSettings
) -> Quotes:
    """Matrices of shape (dates, stocks), in date order; the stocks keep theirs."""
    stock_codes, distinct = pd.factorize(pd.Index(stocks).str.normalize("NFC"))
    if isinstance(dates, pd.DatetimeIndex) and not has_times(dates) and not settings.timezone:
        dates = dates.tz_localize(None)
    if (
        getattr(dates, "tz", None) is None
        and not has_times(dates)
        and dates.is_unique
        and len(distinct) == len(stocks)
        and DELISTING not in fields
    ):
        order = slice(None) if dates.is_monotonic_increasing else dates.argsort()
        return _quotes({role: matrix[order] for role, matrix in fields.items()}, dates[order], distinct)
    columns, rows = np.nonzero(~(np.isnan(fields[VALUE]) & np.isnan(fields.get(DELISTING, np.nan))).T)
    listed = {role: matrix[rows, columns] for role, matrix in fields.items()}
    return from_records(listed, (dates, rows), (distinct, stock_codes[columns]), reading, settings)


def from_records(
    fields: dict[str, np.ndarray], dates: Coded, stocks: Coded, reading: ReadLog, settings: DataSettings
) -> Quotes:
    """One number of each field for each pair of a date and a stock. A record without a value is passed over,
    but for its delisting return.

    Each field is taken out of `fields` as it is placed, so that a large table is not held twice.
    """
    (stamps, date_codes), (tickers, stock_codes) = dates, stocks
    quoted = ~np.isnan(fields[VALUE])
    keep = slice(None) if quoted.all() else quoted
    reading.set_aside["rows without a price or return"] += len(quoted) - int(np.count_nonzero(quoted))
    ranks, index = pd.factorize(trading_days(stamps, date_codes[keep], stock_codes[keep], settings.timezone), sort=True)
    delistings = None
    if (last_returns := fields.pop(DELISTING, None)) is not None:
        stated = np.isfinite(last_returns)
        columns = {
            "date": index[ranks[date_codes[stated]]],
            "stock": stock_codes[stated],
            "value": last_returns[stated],
        }
        delistings = pd.DataFrame(columns).drop_duplicates()
    date_codes, stock_codes = date_codes[keep], stock_codes[keep]
    check_panel_size(len(index), len(tickers), settings)
    places = stock_codes * np.int64(len(index))
    places += ranks.astype(np.int32)[date_codes]

    def place(numbers: np.ndarray) -> np.ndarray:
        flat = np.full(len(index) * len(tickers), np.nan, numbers.dtype)
        flat[places] = numbers[keep]
        return flat

    placed = {VALUE: place(fields[VALUE])}
    if repeats := len(places) - int(np.count_nonzero(~np.isnan(placed[VALUE]))):
        values, kept = fields[VALUE][keep], placed[VALUE][places]
        if (conflicts := ~np.isclose(kept, values, rtol=1e-12, atol=0)).any():
            at = int(conflicts.argmax())
            last = int(np.flatnonzero(places == places[at])[-1])
            error = ConflictError(
                f"conflicting duplicate rows: {tickers[stock_codes[at]]!r} on "
                f"{show_date(index[ranks[date_codes[at]]])} is both {float(values[at])} and {float(kept[at])}"
            )
            error.rows = tuple(np.flatnonzero(quoted)[[at, last]])
            raise error
        reading.set_aside["repeated values"] += repeats
    for role in list(fields):
        numbers = fields.pop(role)
        if role != VALUE:
            placed[role] = place(numbers)
        if repeats:  # where they differ in another field, their order must not matter
            np.fmax.at(placed[role], places, numbers[keep])
    matrices = {role: flat.reshape(len(tickers), len(index)).T for role, flat in placed.items()}
    return replace(_quotes(matrices, index, tickers), delistings=delistings)


def encode_stocks(cells: pa.ChunkedArray, date_codes: np.ndarray) -> Coded:
    """A column of tickers. They are sorted, so that the order of the rows does not matter."""
    encoded = as_codes(cells).chunk(0)
    codes = encoded.indices.to_numpy()
    ranks, distinct = pd.factorize(_one_spelling(encoded.dictionary.to_pylist(), codes, date_codes), sort=True)
    return distinct, ranks.astype(np.int32)[codes]


def _quotes(fields: dict[str, np.ndarray], dates: pd.Index, stocks: pd.Index) -> Quotes:
    return Quotes(fields.pop(VALUE), dates, stocks, fields)


def _one_spelling(tickers: list[str], codes: np.ndarray, date_codes: np.ndarray) -> pd.Index:
    """`aapl` and `AAPL.` join `AAPL`, as most often spelt, unless they share a date, as `CpK` and `CPK` may."""
    spelt = pd.Series(tickers, dtype=str).str.normalize("NFC")
    if spelt.str.fullmatch(r"\d+\.0").all():  # codes that pandas held as floats
        spelt = spelt.str.removesuffix(".0")
    folded = spelt.str.normalize("NFKC").str.casefold().str.rstrip(".")
    for _, group in spelt[folded.duplicated(keep=False)].groupby(folded):
        rows = np.isin(codes, group.index)
        quotes = pd.DataFrame({"date": date_codes[rows], "code": codes[rows]}).drop_duplicates()
        if quotes["date"].is_unique:
            spelt[group.index] = spelt[quotes["code"].mode()[0]]
    return pd.Index(spelt)
