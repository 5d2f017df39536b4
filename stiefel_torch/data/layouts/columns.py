"""Which of a table's columns holds the dates, and which the tickers."""

import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_codes, as_text, matches
from stiefel_torch.data.files.dates import DATE_PATTERN, LABEL_PATTERN
from stiefel_torch.data.files.table import Table
from stiefel_torch.errors import StiefelError

COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$"
ROW_NUMBERS = ("", "index", "unnamed0", "level0", "row")
_CALENDAR = ("year", "quarter", "month", "week", "day", "weekday", "dayofweek")
_OUTER_COLUMNS = 16  # dates and tickers stand near an edge, so a wide table's inner columns are not searched


def date_column(table: Table, settings: DataSettings) -> int | None:
    """The column of dates: by setting, by content, or, for dates written as numbers, by name."""
    if settings.date_column is not None:
        return table.find(settings.date_column, "date_column")
    outer = _outer(table)
    dated = [position for position in outer if table.kind(position) == "date"]
    if len(dated) > 1 and _best(table, dated, names.DATE) is None and table.names[dated[0]]:
        listed = names.listing([table.names[position] for position in dated])
        raise StiefelError(f"the columns {listed} all hold dates; set data.date_column")
    if dated:
        return _best(table, dated, names.DATE, dated[0])
    # DAY and TIME are tickers too, but a stock's column has fractions and does not come first.
    named = [position for position in outer if names.plain(table.names[position]) in names.DATE]
    named = [at for at in named if at == 0 or not table.names[at].isupper() or holds_labels(table.columns[at])]
    if named:
        return _best(table, named, names.DATE)
    compact = [at for at in outer if matches(as_text(table.columns[at][:1000]), COMPACT_DATE).all()]
    is_header_dated = 2 * len(day_positions(table.names, settings)) >= len(table.names) - 1
    return compact[0] if len(compact) == 1 and not is_header_dated else None


def dates_by_stock(table: Table, settings: DataSettings) -> list[int]:
    """The columns of dates, if stocks stand side by side with dates of their own; otherwise none."""
    if settings.date_column or settings.stock_column or settings.layout not in ("auto", "dates_down"):
        return []
    stems = [re.sub(r"\d+$", "", names.plain(name)) for name in table.names]
    kinds = ["date" if stem in ("date", "dates") else table.first_kind(at) for at, stem in enumerate(stems)]
    dates = [position for position, kind in enumerate(kinds) if kind == "date"]
    if len(dates) < 2 or any(stem in names.STOCK and kind == "word" for stem, kind in zip(stems, kinds, strict=True)):
        return []
    numbers = [at for at in other_columns(table, dates[0]) if at not in dates and table.kind(at) != "word"]
    if not numbers or (numbers[0] < dates[0] and dates[-1] < numbers[-1]):
        return []
    blocks = defaultdict(list)
    for position, owner in zip(numbers, date_owners(dates, numbers), strict=True):
        blocks[dates[owner]].append(stems[position])
    # In `Date,Close,Ex-date,Dividend` the blocks are not stocks, since they name different fields.
    first, *others = blocks.values()
    is_one_stock = any(map(are_fields, blocks.values())) and any(set(block).isdisjoint(first) for block in others)
    return list(blocks) if others and not is_one_stock else []


def date_owners(dates: list[int], positions: list[int]) -> np.ndarray:
    """Which of `dates` each column goes with: the one at its left, or at its right if the table begins with numbers."""
    return np.searchsorted(dates, positions) - (positions[0] > dates[0])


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
    time = time_column(table, date)
    others = [position for position in _outer(table) if position not in (date, time)]
    named = [position for position in others if names.plain(table.names[position]) in names.STOCK]
    words = [position for position in others if table.kind(position) == "word"]
    if not (named or words or settings.layout == "long"):
        return None
    dates = table.columns[date]
    repeats = time is None and _distinct(table, date) <= 0.75 * len(dates)
    has_values = names.best(table.names, names.VALUE) is not None or len(table.names) == 3
    is_long = repeats or settings.layout == "long"
    named = [at for at in named if is_long or (has_values and at in words)]
    # A column called `id` may number the rows.
    named = [at for at in named if not is_long or _distinct(table, at) < len(dates)] or named
    if named:
        return _best(table, named, names.STOCK)
    if is_long and len(words) == 1 and _distinct(table, words[0]) < len(dates):
        return words[0]
    if is_long:
        raise StiefelError(f"which of {names.listing(table.names)} holds the tickers? Set data.stock_column")
    return None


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
        if matching := np.flatnonzero(matches(pa.array(labels), pattern)).tolist():
            return matching
    return []


def holds_labels(column: pa.ChunkedArray) -> bool:
    """Whether most cells are whole numbers."""
    return bool(matches(as_text(column[:1000]), LABEL_PATTERN).mean() > 0.9)


def other_columns(table: Table, date: int) -> list[int]:
    """All columns but the dates, their parts, the times and a leading count of rows."""
    skipped = {date, time_column(table, date), *_calendar_columns(table).values()}
    if names.plain(table.names[0]) in ROW_NUMBERS and holds_labels(table.columns[0]):
        skipped.add(0)
    return [position for position in range(len(table.names)) if position not in skipped]


def date_cells(table: Table, date: int) -> pa.ChunkedArray:
    """Each row's date as text, put together if its year, month, day or time has a column of its own."""
    cells, parts = filled(table, date, "date"), _calendar_columns(table)
    if {"year", "month"} <= parts.keys() and date in parts.values():
        texts = [as_text(filled(table, parts[name], name)) for name in ("year", "month", "day") if name in parts]
        cells = as_codes(pc.binary_join_element_wise(*(pc.utf8_lpad(text, 2, "0") for text in texts), "-"))
    if (time := time_column(table, date)) is None:
        return cells
    days = pc.replace_substring_regex(as_text(cells), r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    days = pc.replace_substring_regex(days, r"[ T]00:00:00[.0]*$", "")
    times = pc.replace_substring_regex(as_text(table.columns[time]), r"^(\d\d)(\d\d)(\d\d)$", r"\1:\2:\3")
    return as_codes(pc.binary_join_element_wise(days, times, " "))


def filled(table: Table, position: int, what: str) -> pa.ChunkedArray:
    """A column of labels, of which each row must have one."""
    cells = table.codes(position)
    if "" in cells.chunk(0).dictionary.to_pylist():
        row = pc.index(as_text(cells), "").as_py()
        raise StiefelError(f"row {table.rows[row]} has no {what}; fill it in, or remove the row")
    return cells


def _calendar_columns(table: Table) -> dict[str, int]:
    """The positions of columns such as Year and Month. DAY is a ticker too, but its prices have fractions."""
    named = {names.plain(table.names[position]): position for position in _outer(table)}
    return {name: at for name, at in named.items() if name in _CALENDAR and holds_labels(table.columns[at])}


def _distinct(table: Table, position: int) -> int:
    return len(table.codes(position).chunk(0).dictionary)


def _outer(table: Table) -> list[int]:
    positions = range(len(table.names))
    return sorted({*positions[:_OUTER_COLUMNS], *positions[-_OUTER_COLUMNS // 4 :]})


def _best(table: Table, among: list[int], wanted: tuple[str, ...], default: int | None = None) -> int | None:
    position = names.best([table.names[at] for at in among], wanted)
    return default if position is None else among[position]
