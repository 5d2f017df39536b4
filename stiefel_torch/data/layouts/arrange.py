"""From a table in any layout to its numbers by date and stock."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_codes, as_text, matches
from stiefel_torch.data.files.dates import encode_dates
from stiefel_torch.data.files.numbers import NotNumberError, NumberParser, cell_place
from stiefel_torch.data.files.table import Table, cell_kind
from stiefel_torch.data.layouts import columns
from stiefel_torch.data.layouts.quotes import Quotes, Reading, from_matrix, from_records
from stiefel_torch.errors import StiefelError

_ROW_NUMBERS = ("", "index", "unnamed0", "level0", "row")


@dataclass(frozen=True)
class Records:
    """The three columns of a long table, or of one stock's table, and the name of the values."""

    dates: pa.ChunkedArray
    date_name: str
    stocks: pa.ChunkedArray
    values: np.ndarray


def arrange(table: Table, own_name: str, reading: Reading, settings: DataSettings) -> Quotes:
    """The table's numbers, dates down and stocks across. `own_name` names the stock of a one-stock file."""
    reading.table = "" if settings.table is None else table.title
    reading.set_aside["rows of notes or totals"] += table.notes
    date = None if settings.layout == "stocks_down" else columns.date_column(table, settings)
    if date is None and _has_stocks_down(table, settings):
        return _stocks_down(table, reading, settings)
    date = 0 if date is None else date
    if fields := _fields_by_stock(table, date):
        reading.layout = "yfinance"
        reading.columns = [columns.value_name(list(dict.fromkeys(field for field, _ in fields.values())), settings)]
        stocks = {at: stock for at, (field, stock) in fields.items() if field == reading.columns[0]}
        return _dates_down(table, date, stocks, reading, settings)
    if records := find_records(table, date, own_name, reading, settings):
        dates = encode_dates(records.dates, records.date_name, settings)
        return from_records(records.values, dates, records.stocks, reading, settings)
    reading.layout = "dates_down"
    return _dates_down(table, date, {at: table.names[at] for at in _other_columns(table, date)}, reading, settings)


def find_records(
    table: Table, date: int, own_name: str, reading: Reading, settings: DataSettings, *, in_folder: bool = False
) -> Records | None:
    """The rows of a long table or of a single stock's table; None if the table has a column for each stock."""
    stock = columns.stock_column(table, date, settings)
    others = [position for position in _other_columns(table, date) if position != stock]
    labels = [table.names[position] for position in others]
    if in_folder and (fields := _fields_by_stock(table, date)):
        if len({name for _, name in fields.values()}) > 1:
            return None
        others, labels = list(fields), [field for field, _ in fields.values()]
    is_single = in_folder or settings.column is not None or columns.are_fields(labels)
    if stock is None and (not is_single or (settings.layout == "dates_down" and settings.column is None)):
        return None

    numeric = {
        position: label
        for position, label in zip(others, labels, strict=True)
        if table.kind(position) == "number" or label == settings.column
    }
    numeric = numeric or dict(zip(others, labels, strict=True))
    if not numeric:
        raise StiefelError(f"there is no column of prices or returns beside {names.listing(table.names)}")
    name = columns.value_name(list(numeric.values()), settings)
    value, *twins = (position for position, label in numeric.items() if label == name)
    if any(not table.columns[twin].equals(table.columns[value]) for twin in twins):
        raise StiefelError(f"two different columns are named {name!r}; rename or remove one")
    parser = NumberParser([table.columns[position] for position in (value, *numeric)], settings)
    values = parser.parse(table.columns[value], cell_place(name, table.rows))
    reading.layout = "one_stock" if stock is None else "long"
    reading.columns = list(dict.fromkeys([*reading.columns, name]))
    reading.has_percent_signs |= parser.saw_percent
    if stock is None:
        stocks = as_codes(pa.chunked_array([pa.repeat(own_name, len(values))]))
    else:
        stocks = _filled(table, stock, "ticker")
    return Records(*_date_cells(table, date), stocks, values)


def _has_stocks_down(table: Table, settings: DataSettings) -> bool:
    """For a table with no evident column of dates: whether the header holds them, or else the first column."""
    if settings.layout == "stocks_down":
        return True
    days = [position for position in columns.day_positions(table.names, settings) if position]
    across = settings.layout == "auto" and 2 * len(days) >= len(table.names) - 1 and len(days) > 0
    down = "%" in settings.date_format or columns.holds_labels(table.columns[0])
    if across and (not down or cell_kind(table.names[days[0]]) == "date" or names.plain(table.names[0]) in names.STOCK):
        return True
    if across:
        compact = r"^(19|20)\d\d[01]\d[0-3]\d$"
        dated_across = all(re.match(compact, table.names[position]) for position in days)
        if dated_across != matches(as_text(table.columns[0]), compact).all():
            return dated_across
        raise StiefelError(
            "both the header and the first column are whole numbers, so either may be the days; "
            "set data.layout=dates_down or stocks_down"
        )
    if not down or (names.plain(table.names[0]) not in _ROW_NUMBERS and not _counts_steadily(table.columns[0])):
        raise StiefelError(
            f"found no dates in the header or under {names.listing(table.names)}; "
            "set data.date_column or data.date_format"
        )
    return False


def _counts_steadily(column: pa.ChunkedArray) -> bool:
    """Whether whole numbers run one way, as days do and prices do not."""
    steps = np.diff(pd.to_numeric(as_text(column).to_pandas(), errors="coerce").dropna())
    return bool((steps >= 0).all() or (steps <= 0).all())


def _stocks_down(table: Table, reading: Reading, settings: DataSettings) -> Quotes:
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
    reading.unused_columns = [table.names[position] for position in others if position != stock]

    distinct, codes = encode_dates(pa.chunked_array([[table.names[position] for position in days]]), "", settings)
    is_challenge = names.plain(table.names[stock]) == "stocksid" and not isinstance(distinct, pd.DatetimeIndex)
    reading.layout = "challenge" if is_challenge else "stocks_down"
    values, _ = _numbers(table, days, reading, settings, skip_words=False)
    return from_matrix(values, distinct[codes], as_text(_filled(table, stock, "ticker")).to_pylist(), reading)


def _dates_down(table: Table, date: int, stocks: dict[int, str], reading: Reading, settings: DataSettings) -> Quotes:
    distinct, codes = encode_dates(*_date_cells(table, date), settings)
    for position, name in stocks.items():
        if not name and table.kind(position) == "number":
            raise StiefelError(f"column {position + 1} has numbers but no name in the header; name or remove it")
    values, used = _numbers(table, [at for at, name in stocks.items() if name], reading, settings, skip_words=True)
    if not used:
        raise StiefelError(f"there is no column of numbers among {names.listing(table.names)}")
    return from_matrix(values.T, distinct[codes], [stocks[position] for position in used], reading)


def _numbers(
    table: Table, positions: list[int], reading: Reading, settings: DataSettings, *, skip_words: bool
) -> tuple[np.ndarray, list[int]]:
    """These columns as the rows of a matrix, and which were used: one without any number may be passed over."""
    parser = NumberParser([table.columns[position] for position in positions], settings)
    values = np.empty((len(positions), len(table.rows)))
    used: list[int] = []
    for position in positions:
        column = table.columns[position]
        try:
            values[len(used)] = parser.parse(column, cell_place(table.names[position], table.rows))
            used.append(position)
        except NotNumberError:
            if not skip_words or "number" in map(cell_kind, pc.unique(as_text(column)).to_pylist()):
                raise
            reading.unused_columns.append(table.names[position])
    reading.has_percent_signs = parser.saw_percent
    return values[: len(used)], used


def _fields_by_stock(table: Table, date: int) -> dict[int, tuple[str, str]]:
    """Each column's field and ticker, if one header row names fields and another tickers, as yfinance's do."""
    if len(table.header) < 2:
        return {}
    edges = {0, len(table.names) - 1}
    positions = [at for at in range(len(table.names)) if at != date and not (at in edges and table.kind(at) == "word")]
    rows = [row for row in table.header if any(row[position] for position in positions)][-2:]
    if len(rows) < 2:
        return {}
    filled = [_unmerged([row[position] for position in positions]) for row in rows]
    shares = [np.mean([names.plain(cell) in names.FIELD for cell in row]) for row in filled]
    which = int(np.argmax(shares))
    fields, stocks = filled[which], filled[1 - which]
    is_labelled = names.plain(rows[1 - which][date]) in names.STOCK
    pairs = list(zip(fields, stocks, strict=True))
    is_crossed = len(set(fields)) < len(fields) and len(set(pairs)) == len(pairs) and all(stocks)
    if shares[which] < 0.5 or not (is_labelled or is_crossed):
        return {}
    return dict(zip(positions, pairs, strict=True))


def _unmerged(row: list[str]) -> list[str]:
    """A workbook's merged cell is written once, at its left: repeat it over the empty cells that follow."""
    return pd.Series([cell or None for cell in row], dtype="string").ffill().fillna("").tolist()


def _other_columns(table: Table, date: int) -> list[int]:
    """All columns but the dates, the times and a leading count of rows."""
    skipped = {date, columns.time_column(table, date)}
    if names.plain(table.names[0]) in _ROW_NUMBERS and columns.holds_labels(table.columns[0]):
        skipped.add(0)
    return [position for position in range(len(table.names)) if position not in skipped]


def _date_cells(table: Table, date: int) -> tuple[pa.ChunkedArray, str]:
    """The dates, joined with their times, and the name that says how to read numbered ones."""
    cells = _filled(table, date, "date")
    if (time := columns.time_column(table, date)) is not None:
        days = pc.replace_substring_regex(as_text(cells), r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
        days = pc.replace_substring_regex(days, r"[ T]00:00:00[.0]*$", "")
        times = pc.replace_substring_regex(as_text(table.columns[time]), r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")
        cells = as_codes(pc.binary_join_element_wise(days, times, " "))
    return cells, table.names[date]


def _filled(table: Table, position: int, what: str) -> pa.ChunkedArray:
    cells = as_codes(table.columns[position])
    if "" in cells.chunk(0).dictionary.to_pylist():
        row = pc.index(as_text(cells), "").as_py()
        raise StiefelError(f"row {table.rows[row]} has no {what}; fill it in, or remove the row")
    return cells
