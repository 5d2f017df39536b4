"""From a table in any layout to its numbers by date and stock."""

import re

import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_codes
from stiefel_torch.data.files.table import EmptyTableError, Table
from stiefel_torch.data.layouts import columns, wide
from stiefel_torch.data.layouts.long import place_records, read_records
from stiefel_torch.data.layouts.placing import ConflictError
from stiefel_torch.data.layouts.quotes import Quotes, ReadLog
from stiefel_torch.data.layouts.series import find_series
from stiefel_torch.errors import StiefelError

_FEATURE_TABLE_NAME = re.compile(r"target|label|era$|feature|normretf6m|(fwd|forward|next)ret")
_FEWEST_FEATURES = 8
_SPARSE_SHARE = 0.05  # of a panel's cells: fewer are filled only where each stock reports on dates of its own
_FOR_RANK = "this looks like a table of features, which is for `stiefel rank`"


def arrange(table: Table, own_name: str, reading: ReadLog, settings: DataSettings) -> Quotes:
    """The table's numbers by role, dates down and stocks across. `own_name` names the stock of a one-stock file."""
    if not len(table.rows):
        raise EmptyTableError("there is no row of data")
    reading.table = "" if settings.table is None else table.title
    reading.set_aside["rows of notes or totals"] += table.notes
    try:
        quotes = _arrange(table, own_name, reading, settings)
    except StiefelError as error:
        if _may_hold_features(table):
            raise StiefelError(f"{_FOR_RANK}; as prices or returns: {error}") from None
        if isinstance(error, ConflictError):
            raise StiefelError(
                f"{error}; remove one, choose rows with data.where=COLUMN=VALUE, "
                "or, if a column holds the tickers, name it with data.stock_column"
            ) from None
        raise
    is_sparse = len(table.rows) < _SPARSE_SHARE * quotes.values.size and reading.layout == "long"
    if is_sparse and settings.column is None and _count_unknown_numbers(table) >= _FEWEST_FEATURES:
        raise StiefelError(f"{_FOR_RANK}; to read its prices all the same, set data.column={reading.columns[0]}")
    return quotes


def _arrange(table: Table, own_name: str, reading: ReadLog, settings: DataSettings) -> Quotes:
    if own_dates := columns.dates_by_stock(table, settings):
        return wide.read_dates_down(table, own_dates, find_series(table, own_dates, settings), reading, settings)
    date = None if settings.layout == "stocks_down" else columns.date_column(table, settings)
    if date is None and wide.has_stocks_down(table, settings):
        return wide.read_stocks_down(table, reading, settings)
    date = date or 0

    others = columns.other_columns(table, date)
    series = find_series(table, [date], settings) if settings.stock_column is None else {}
    stock = None if series else columns.stock_column(table, date, settings)
    if stock is not None:
        reading.layout = "long"
        return place_records([read_records(table, date, stock, reading, settings)], reading, settings)
    has_fields = settings.layout != "dates_down" and columns.are_fields([table.names[at] for at in others])
    if not series and (has_fields or settings.column is not None):
        reading.layout = "one_stock"
        stocks = as_codes(pa.chunked_array([pa.repeat(own_name, len(table.rows))]))
        return place_records([read_records(table, date, stocks, reading, settings)], reading, settings)
    return wide.read_dates_down(table, [date], series, reading, settings)


def _may_hold_features(table: Table) -> bool:
    """Whether the table has no prices, but a target, or many numbers beside a column of stocks."""
    labels = [names.plain(name) for name in table.names]
    if names.best(labels, names.PRICE) is not None:
        return False
    is_by_date = 2 * len(columns.day_positions(table.names, DataSettings())) > len(labels)
    has_stocks = any(label in names.STOCK and table.kind(at) == "word" for at, label in enumerate(labels))
    has_many = has_stocks and not is_by_date and _count_unknown_numbers(table) >= _FEWEST_FEATURES
    return has_many or any(map(_FEATURE_TABLE_NAME.match, labels))


def _count_unknown_numbers(table: Table) -> int:
    unknown = [position for position, name in enumerate(table.names) if names.plain(name) not in names.KNOWN]
    return sum(table.first_kind(position) == "number" for position in unknown)
