"""Tables with a row for each date and stock, and a column for each field. One stock's table is such a table too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_codes, as_text, join_columns
from stiefel_torch.data.files.dates import encode_dates
from stiefel_torch.data.files.table import Table
from stiefel_torch.data.layouts import columns
from stiefel_torch.data.layouts.fields import choose_fields, parse_fields
from stiefel_torch.data.layouts.placing import ConflictError, encode_stocks, from_records
from stiefel_torch.data.layouts.quotes import VALUE, Quotes, ReadLog
from stiefel_torch.errors import StiefelError


@dataclass(frozen=True)
class Records:
    """A long table's dates, tickers and numbers by role. `marks` holds its other columns of text, by name."""

    dates: pa.ChunkedArray
    date_name: str
    stocks: pa.ChunkedArray
    fields: dict[str, np.ndarray]
    marks: dict[str, pa.ChunkedArray]


def read_records(
    table: Table, date: int, stocks: int | pa.ChunkedArray, reading: ReadLog, settings: DataSettings
) -> Records:
    """The rows of `table`. `stocks` is the position of its tickers, or else each row's ticker."""
    ticker = stocks if isinstance(stocks, int) else None
    others = [position for position in columns.other_columns(table, date) if position != ticker]
    # A column under a known name is a field, even if most of its cells are codes for missing.
    numeric = [at for at in others if _is_named(table.names[at], reading, settings) or table.kind(at) == "number"]
    numeric = numeric or others
    if not numeric:
        raise StiefelError(f"there is no column of prices or returns beside {names.listing(table.names)}")
    reading.offer(table.names[position] for position in others)
    reading.roles |= {"date": table.names[date]} | ({} if ticker is None else {"ticker": table.names[ticker]})
    roles = choose_fields([table.names[position] for position in numeric], reading, settings)
    positions = {role: [at for at in numeric if table.names[at] == name] for role, name in roles.items()}
    first, *twins = positions[VALUE]
    if any(not table.columns[twin].equals(table.columns[first]) for twin in twins):
        raise StiefelError(f"two different columns are named {roles[VALUE]!r}; rename or remove one")
    fields = parse_fields(table, roles, {role: at[:1] for role, at in positions.items()}, reading, settings)
    marks = {table.names[at]: table.columns[at] for at in others if names.plain(table.names[at]) not in names.FIELD}
    return Records(
        columns.date_cells(table, date),
        table.names[date],
        stocks if ticker is None else columns.filled(table, ticker, "ticker"),
        {role: numbers[0] for role, numbers in fields.items()},
        {name: cells for name, cells in marks.items() if name and name != roles[VALUE]},
    )


def place_records(parts: Sequence[Records], reading: ReadLog, settings: DataSettings) -> Quotes:
    """The records of one or more tables. Their dates are parsed together, so one table can settle their order."""
    dates = encode_dates(join_columns([part.dates for part in parts]), parts[0].date_name, settings)
    stocks = encode_stocks(join_columns([part.stocks for part in parts]), dates[1])
    fields = parts[0].fields
    if len(parts) > 1:
        roles = dict.fromkeys(role for part in parts for role in part.fields)
        fields = {role: np.concatenate([_take_field(part, role) for part in parts]) for role in roles}
    try:
        return from_records(fields, dates, stocks, reading, settings)
    except ConflictError as error:
        raise StiefelError(f"{error}; {_remedy(parts, error.rows, reading)}") from None


def _is_named(label: str, reading: ReadLog, settings: DataSettings) -> bool:
    name, known = (
        names.plain(label),
        (*names.VOLUME, *names.DELISTING_RETURN, *names.SIGNED_PRICES, *names.CODED_RETURNS),
    )
    return label in (settings.column, *reading.further_inputs) or name in known


def _take_field(part: Records, role: str) -> np.ndarray:
    """A field, taken out of `part` so that a large folder is not held twice."""
    return part.fields.pop(role) if role in part.fields else np.full(len(part.dates), np.nan, np.float32)


def _remedy(parts: Sequence[Records], rows: tuple[int, int], reading: ReadLog) -> str:
    """What to do about two rows for one date and stock: choose by a column that tells them apart, if one does."""
    choices = []
    for name in parts[0].marks:
        if all(name in part.marks for part in parts):
            cells = as_text(join_columns([as_codes(part.marks[name]) for part in parts]))
            counts = pc.value_counts(cells).to_pandas().tolist()
            if cells[int(rows[0])] != cells[int(rows[1])] and 2 * len(counts) <= len(cells):
                labels = [count["values"] for count in sorted(counts, key=lambda count: -count["counts"])]
                choices.append((len(labels), name, labels[names.best(labels, names.VALUE) or 0]))
    if not choices:
        return "remove one, or check data.stock_column"
    _, name, label = min(choices)
    if reading.layout == "one_stock":
        return f"they differ in {name!r}; if it holds the tickers, set data.stock_column={name}"
    return f"they differ in {name!r}, so choose rows by that column, as with data.where={name}={label}"
