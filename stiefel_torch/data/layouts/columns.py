"""Which of a table's columns holds the dates, the tickers and the values."""

import numpy as np
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_codes, as_text, matches
from stiefel_torch.data.files.dates import DATE_PATTERN, LABEL_PATTERN
from stiefel_torch.data.files.table import Table
from stiefel_torch.errors import StiefelError

_OUTER_COLUMNS = 16


def date_column(table: Table, settings: DataSettings) -> int | None:
    """The column of dates: by setting, by content, or, for dates written as numbers, by name."""
    if settings.date_column is not None:
        return table.find(settings.date_column, "date_column")
    outer = _outer(table)
    dated = [position for position in outer if table.kind(position) == "date"]
    if len(dated) > 1 and _best(table, dated, names.DATE) is None and table.names[dated[0]]:
        found = names.listing([table.names[position] for position in dated])
        raise StiefelError(f"the columns {found} all hold dates; set data.date_column")
    if dated:
        return _best(table, dated, names.DATE, dated[0])
    # DAY and TIME are tickers too, but a stock's column has fractions and does not come first.
    named = [position for position in outer if names.plain(table.names[position]) in names.DATE]
    named = [at for at in named if at == 0 or not table.names[at].isupper() or holds_labels(table.columns[at])]
    return _best(table, named, names.DATE)


def time_column(table: Table, date: int) -> int | None:
    """A column of times of day that completes the dates."""
    for position in _outer(table):
        if position != date and names.plain(table.names[position]) == "time":
            cells = as_text(table.columns[position][:50])
            if matches(cells, r"^(\d\d?:\d\d.*|\d{6})$").all():
                return position
    return None


def stock_column(table: Table, date: int, settings: DataSettings) -> int | None:
    """The tickers of a long table; None if the table is not long."""
    if settings.stock_column is not None:
        return table.find(settings.stock_column, "stock_column")
    if settings.layout == "dates_down":
        return None
    others = [position for position in _outer(table) if position not in (date, time_column(table, date))]
    named = [position for position in others if names.plain(table.names[position]) in names.STOCK]
    words = [position for position in others if table.kind(position) == "word"]
    if not (named or words or settings.layout == "long"):
        return None
    dates = table.columns[date]
    repeats = time_column(table, date) is None and _distinct(dates) <= 0.75 * len(dates)
    has_values = names.best(table.names, names.VALUE) is not None or len(table.names) == 3
    is_long = repeats or settings.layout == "long"
    named = [at for at in named if is_long or (has_values and at in words)]
    # A column called `id` may number the rows.
    named = [at for at in named if not is_long or _distinct(table.columns[at]) < len(dates)] or named
    if named:
        return _best(table, named, names.STOCK)
    if is_long and len(words) == 1:
        return words[0]
    if is_long:
        raise StiefelError(f"which of {names.listing(table.names)} holds the tickers? Set data.stock_column")
    return None


def value_name(fields: list[str], settings: DataSettings) -> str:
    """The field to read: the one asked for, the best known one, or the only one."""
    if settings.column is not None:
        position = fields.index(settings.column) if settings.column in fields else None
        position = names.best(fields, [names.plain(settings.column)]) if position is None else position
        if position is None:
            raise StiefelError(f"data.column cannot be {settings.column!r}: the columns are {names.listing(fields)}")
        return fields[position]
    asked = () if settings.values == "auto" else names.PRICE if settings.values == "prices" else names.RETURN
    position = names.best(fields, asked + names.VALUE)
    if position is not None:
        return fields[position]
    if len(fields) == 1 and names.plain(fields[0]) not in ("volume", "vol", "totalvolume", "turnover"):
        return fields[0]
    raise StiefelError(f"which of {names.listing(fields)} holds the prices or returns? Set data.column")


def are_fields(labels: list[str]) -> bool:
    """Whether these name the fields of one stock, such as Open and Close, and not stocks. LOW and OPEN are tickers."""
    known = [label for label in labels if names.plain(label) in names.FIELD]
    has_value = names.best(known, names.VALUE) is not None
    if len(labels) > 3 * _OUTER_COLUMNS and not {"open", "high", "low", "close"} <= set(map(names.plain, known)):
        return False
    is_too_long_for_a_ticker = any(len(label) > 4 and names.plain(label) in names.VALUE for label in known)
    return len(known) >= 4 or (has_value and (is_too_long_for_a_ticker or 2 * len(known) >= len(labels)))


def day_positions(labels: list[str], settings: DataSettings) -> list[int]:
    """Which of a header's names are dates; or, if none is, which are whole numbers."""
    patterns = [r"\d"] if "%" in settings.date_format else [DATE_PATTERN, LABEL_PATTERN]
    for pattern in patterns:
        if found := np.flatnonzero(matches(pa.array(labels), pattern)).tolist():
            return found
    return []


def holds_labels(column: pa.ChunkedArray) -> bool:
    """Whether most cells are whole numbers."""
    return bool(matches(as_text(column[:1000]), LABEL_PATTERN).mean() > 0.9)


def _distinct(column: pa.ChunkedArray) -> int:
    return len(as_codes(column).chunk(0).dictionary)


def _outer(table: Table) -> list[int]:
    positions = range(len(table.names))
    return sorted({*positions[:_OUTER_COLUMNS], *positions[-_OUTER_COLUMNS // 4 :]})


def _best(table: Table, among: list[int], wanted: tuple[str, ...], default: int | None = None) -> int | None:
    position = names.best([table.names[at] for at in among], wanted)
    return default if position is None else among[position]
