"""Tables with a column for each stock, or a column for each date."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_text, join_columns, matches
from stiefel_torch.data.files.dates import encode_dates
from stiefel_torch.data.files.table import Table, cell_kind
from stiefel_torch.data.layouts import columns
from stiefel_torch.data.layouts.fields import choose_fields, parse_fields
from stiefel_torch.data.layouts.lookalikes import check_are_stocks
from stiefel_torch.data.layouts.placing import from_matrices, from_records
from stiefel_torch.data.layouts.quotes import VALUE, Quotes, ReadLog
from stiefel_torch.errors import StiefelError


def read_dates_down(
    table: Table, dates: list[int], series: dict[int, tuple[str, str]], reading: ReadLog, settings: DataSettings
) -> Quotes:
    """A table with `dates` in one column or several. `series` gives each column's field and ticker, if it has both."""
    if series:
        labels = list(dict.fromkeys(field for field, _ in series.values()))
        roles = choose_fields(labels, reading, settings)
        stocks = {at: stock for at, (field, stock) in series.items() if field == roles[VALUE]}
        listed = set(stocks.values())
        reading.offer(f"{stock} {field}" for field, stock in series.values() if stock not in listed)
        reading.offer(
            table.names[at] for at in columns.other_columns(table, dates[0]) if at not in series and at not in dates
        )
        position_of = {pair: position for position, pair in series.items()}
        positions = {
            role: [position_of.get((name, stock), -1) for stock in stocks.values()] for role, name in roles.items()
        }
        reading.layout = "yfinance" if len(table.header) > 1 else "dates_down"
    else:
        stocks = _stock_columns(table, dates, reading)
        roles, positions, reading.layout = {VALUE: ""}, {VALUE: list(stocks)}, "dates_down"
    reading.roles["date"] = table.names[dates[0]]
    fields = parse_fields(table, roles, positions, reading, settings)
    if len(dates) > 1:
        return _with_own_dates(table, dates, stocks, fields, reading, settings)
    among = [at for at in range(min(stocks), max(stocks)) if at not in stocks and at not in series and at != dates[0]]
    if settings.date_column is None and (dated := [at for at in among if table.kind(at) == "date"]):
        raise StiefelError(
            f"column {dated[0] + 1} holds dates too; if one column has the dates of all stocks, set data.date_column"
        )
    distinct, codes = encode_dates(columns.date_cells(table, dates[0]), table.names[dates[0]], settings)
    matrices = {role: numbers.T for role, numbers in fields.items()}
    quotes = from_matrices(matrices, distinct[codes], list(stocks.values()), reading, settings)
    if not series and settings.layout == "auto":
        check_are_stocks(quotes)
    return quotes


def has_stocks_down(table: Table, settings: DataSettings) -> bool:
    """For a table with no evident column of dates: whether the header holds them, or else the first column."""
    if settings.layout == "stocks_down":
        return True
    days = [position for position in columns.day_positions(table.names, settings) if position]
    across = settings.layout == "auto" and 2 * len(days) >= len(table.names) - 1 and len(days) > 0
    down = "%" in settings.date_format or columns.holds_labels(table.columns[0])
    if across and (not down or cell_kind(table.names[days[0]]) == "date" or names.plain(table.names[0]) in names.STOCK):
        return True
    if across:
        dated_across = all(re.match(columns.COMPACT_DATE, table.names[position]) for position in days)
        if dated_across != matches(as_text(table.columns[0]), columns.COMPACT_DATE).all():
            return dated_across
        raise StiefelError(
            "both the header and the first column are whole numbers, so either may be the days; "
            "set data.layout=dates_down or stocks_down"
        )
    if not down or (names.plain(table.names[0]) not in columns.ROW_NUMBERS and not _counts_steadily(table.columns[0])):
        raise StiefelError(
            f"found no dates in the header or under {names.listing(table.names)}; "
            "set data.date_column or data.date_format"
        )
    return False


def read_stocks_down(table: Table, reading: ReadLog, settings: DataSettings) -> Quotes:
    """A table whose header holds the dates."""
    if settings.column is not None:
        raise StiefelError(f"data.column cannot be {settings.column!r}: this table has one column for each date")
    days = columns.day_positions(table.names, settings)
    others = sorted(set(range(len(table.names))) - set(days))
    if not days or not others:
        raise StiefelError(
            f"with stocks down, the header needs a name and then dates, not {names.listing(table.names)}"
        )
    if settings.stock_column is not None:
        stock = table.find(settings.stock_column, "stock_column")
    else:
        named = names.best([table.names[position] for position in others], names.STOCK)
        words = [position for position in others if table.kind(position) == "word"]
        stock = next(iter(words + others)) if named is None else others[named]
    for position in others:
        is_among_days = days[0] < position < days[-1] or not table.names[position].replace(" ", "").isalpha()
        if is_among_days and position > stock and table.kind(position) == "number":
            raise StiefelError(f"{table.names[position]!r} in the header is not a date; correct it")
    reading.offer(table.names[position] for position in others)
    reading.roles["ticker"] = table.names[stock]

    distinct, codes = encode_dates(pa.chunked_array([[table.names[position] for position in days]]), "", settings)
    is_challenge = names.plain(table.names[stock]) == "stocksid" and not isinstance(distinct, pd.DatetimeIndex)
    reading.layout = "challenge" if is_challenge else "stocks_down"
    stocks = as_text(columns.filled(table, stock, "ticker")).to_pylist()
    if len(stocks) > 1 and columns.are_fields(list(dict.fromkeys(stocks))) and settings.layout == "auto":
        raise StiefelError(
            f"the rows {names.listing(stocks)} look like fields, not stocks; name the tickers with data.stock_column "
            "and choose one field with data.where, or set data.layout=stocks_down"
        )
    fields = parse_fields(table, {VALUE: ""}, {VALUE: days}, reading, settings)
    return from_matrices(fields, distinct[codes], stocks, reading, settings)


def _stock_columns(table: Table, dates: list[int], reading: ReadLog) -> dict[int, str]:
    """The ticker of each column that may hold numbers. Columns of plain text or of other dates are passed over."""
    others = [position for position in columns.other_columns(table, dates[0]) if position not in dates]
    # Where the lowest header row repeats one field's name, a row above it has the tickers.
    labels = max([table.names, *table.header], key=lambda row: len({row[position] for position in others} - {""}))
    stocks = {}
    for position in others:
        if table.first_kind(position) not in ("number", "missing") and not _has_number(table.columns[position]):
            reading.offer([labels[position]])
        elif labels[position]:
            stocks[position] = labels[position]
        elif table.kind(position) == "number":
            raise StiefelError(f"column {position + 1} has numbers but no name in the header; name or remove it")
    if not stocks:
        raise StiefelError(f"there is no column of numbers among {names.listing(table.names)}")
    return stocks


def _has_number(column: pa.ChunkedArray) -> bool:
    return "number" in map(cell_kind, pc.unique(as_text(column)).to_pylist())


def _with_own_dates(
    table: Table,
    dates: list[int],
    stocks: dict[int, str],
    fields: dict[str, np.ndarray],
    reading: ReadLog,
    settings: DataSettings,
) -> Quotes:
    """Each stock on the dates beside it, as Bloomberg's BDH writes them."""
    owners = columns.date_owners(dates, list(stocks))
    if owners[-1] == len(dates):
        raise StiefelError(f"column {max(stocks) + 1} has no dates beside it; remove it, or set data.date_column")
    stock, row = np.nonzero(~np.isnan(fields[VALUE]))
    cells = join_columns([as_text(table.columns[position]) for position in dates])
    cells = cells.take(owners[stock] * len(table.rows) + row)
    if (undated := pc.index(cells, "").as_py()) >= 0:
        place = table.place(list(stocks)[stock[undated]])(row[undated])
        raise StiefelError(f"the number in {place} has no date beside it; fill it in, or remove the number")
    codes, tickers = pd.factorize(pd.Index(list(stocks.values())))
    listed = {role: numbers[stock, row] for role, numbers in fields.items()}
    return from_records(listed, encode_dates(cells, "date", settings), (tickers, codes[stock]), reading, settings)


def _counts_steadily(column: pa.ChunkedArray) -> bool:
    """Whether whole numbers run one way, as days do and prices do not."""
    steps = np.diff(pd.to_numeric(as_text(column).to_pandas(), errors="coerce").dropna())
    return bool((steps >= 0).all() or (steps <= 0).all())
