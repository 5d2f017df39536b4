"""Where the tables are in a grid: titles above, header rows, data, and notes or totals below."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_text, matches
from stiefel_torch.data.files.dates import DATE_PATTERN, LABEL_PATTERN
from stiefel_torch.data.files.table import Grid, Kind, Table, cell_kind, usual_kind
from stiefel_torch.errors import StiefelError

_HEAD_ROWS = 120
_EDGE_COLUMNS = 24
_HEADER_ROWS = 4
_FOOTER_ROWS = 20
_FRACTION = re.compile(r"-?[\d,.]*\d[.,]\d+(e0)?%?")
_DATE_START = re.compile(r"\d+[-/.]\d")
_TOTALS = {"total", "totals", "grandtotal", "sum", "average", "mean", "median", "count"}


@dataclass(frozen=True)
class _Shape:
    """The usual kind of cell in the outer columns of a table, by which a row of data is told from a row of text."""

    columns: list[int]
    kinds: list[Kind]

    def fits(self, row: list[str]) -> int:
        """How many cells of `row` fit their column; 0 if it is not data."""
        pairs = [(cell_kind(cell), kind) for cell, kind in zip(row, self.kinds, strict=True)]
        typed = [(actual, kind) for actual, kind in pairs if kind in ("date", "number") and actual != "missing"]
        fitting = sum(actual == kind for actual, kind in typed)
        if "date" in self.kinds:
            has_date = pairs[self.kinds.index("date")][0] == "date"
            # A row with a mistyped date is still data, to be refused and not taken for a header.
            has_values = fitting >= len(typed) - 1 and any(map(_FRACTION.fullmatch, row))
            return fitting if has_date or has_values or _DATE_START.match(row[0]) else 0
        return fitting if 2 * fitting >= len(typed) and not _names_days(row) else 0


def find_tables(grid: Grid, settings: DataSettings) -> Iterator[tuple[Table, StiefelError | None]]:
    """Each table of the grid, with the fault of its first uneven row, which matters only if the table is used."""
    cells, offset = grid.cells, 0
    while layout := _find_header(cells.slice(offset)):
        shape, header_rows, title = layout
        header_rows = [offset + row for row in header_rows]
        header = text_rows(cells, header_rows, range(cells.num_columns))
        start = header_rows[-1] + 1
        keep, notes, length = _data_rows(cells.slice(start), shape, header)
        body = cells.slice(start, length) if len(keep) == length else cells.take(start + keep)
        title = ": ".join(filter(None, [grid.name, title]))
        if len(keep):
            keep += start
            header_width = grid.widths[header_rows].max()
            yield _build(body, header, header_width, grid.widths[keep], keep + 1, title, notes, settings)
        offset = start + length


def text_rows(cells: pa.Table, rows: list[int] | np.ndarray, columns: list[int] | range) -> list[list[str]]:
    """A few neighbouring rows as stripped text."""
    if not len(rows):
        return []
    first = int(min(rows))
    part = cells.select(columns).slice(first, int(max(rows)) - first + 1)
    chunks = [chunk for column in part.columns for chunk in column.chunks]
    flat = as_text(pa.concat_arrays(chunks)).to_pylist()
    return [flat[row - first :: part.num_rows] for row in rows]


def _find_header(cells: pa.Table) -> tuple[_Shape, list[int], str] | None:
    """The shape of the first table's rows, the positions of its header rows, and the title above them."""
    used = [position for position, column in enumerate(cells.columns) if column.null_count < len(column)]
    if not used:
        return None
    columns = sorted({*used[:_EDGE_COLUMNS], *used[-_EDGE_COLUMNS:]})
    top = min(pc.index(cells.column(column).is_valid(), True).as_py() for column in columns)
    positions = np.arange(top, min(top + _HEAD_ROWS, cells.num_rows))
    head = {int(at): row for at, row in zip(positions, text_rows(cells, positions, columns), strict=True) if any(row)}
    rows = [row for row in head.values() if _filled(row) > 1]
    if len(rows) < 2:
        return None
    rows = [row for row in rows[1:] if any(cell_kind(cell) in ("date", "number") for cell in row)][-30:] or rows[1:]
    shape = _Shape(columns, [usual_kind(list(column)) for column in zip(*rows[len(rows) // 3 :], strict=True)])

    order = list(head)
    typed = sum(kind in ("date", "number") for kind in shape.kinds)
    start = next((at for at, row in enumerate(head.values()) if shape.fits(row) >= max(1, min(2, typed))), 0)
    while start and shape.fits(head[order[start - 1]]):
        start -= 1
    width = max(map(_filled, rows))
    if not typed:
        start = next(at for at, row in enumerate(head.values()) if _filled(row) >= max(2, width - 1))

    above: list[int] = []
    for at in reversed(order[max(0, start - _HEADER_ROWS) : start]):
        # Past an empty row there are titles and export details, unless the row is as wide as the table.
        if above and above[0] - at > 1 and not 1 + _filled(head[at][1:]) >= width > 2:
            break
        above.insert(0, at)
    full = [at for at in above if 2 * _filled(head[at]) >= width and any(head[at][1:])]
    if not full or not typed:
        above = full = [order[start]]
        if not _can_be_header(head[order[start]], shape):
            raise StiefelError(f"there is no header: row {order[start] + 1} is data; add a row that names the columns")
    header = [at for at in above if at >= full[0] or any(head[at][1:])]
    title = [row for at, row in head.items() if header[0] - 2 <= at < header[0] and _filled(row) == 1]
    return shape, header, "".join(title[-1]) if title else ""


def _data_rows(body: pa.Table, shape: _Shape, header: list[list[str]]) -> tuple[np.ndarray, int, int]:
    """The rows of `body` that are data, how many are notes, and how many come before the next table."""
    kinds = dict(zip(shape.columns, shape.kinds, strict=True))
    key = next((column for column, kind in kinds.items() if kind == "date"), shape.columns[0])
    probe = next((column for column, kind in kinds.items() if kind == "number" and column != key), shape.columns[-1])
    doubtful = np.flatnonzero(~_dated(body.column(key), kinds[key]))
    filled = np.full(body.num_rows, 2, np.int8)
    filled[doubtful] = _count_to_two(body, doubtful)
    keep = filled == 2

    keys, probes = (as_text(body.column(column).take(doubtful)) for column in (key, probe))
    repeated = np.zeros(len(doubtful), bool)
    for labels in header:
        repeated |= np.asarray(pc.and_(pc.equal(keys, labels[key]), pc.equal(probes, labels[probe])))
    length = body.num_rows
    after_break = (doubtful > 0) & (filled[doubtful - 1] < 2) & keep[doubtful]
    for at in np.flatnonzero(after_break & (repeated | ~matches(probes, r"^[^a-z/]*(e[+-]?\d+)?$"))):
        row = int(doubtful[at])
        has_title = (filled[max(0, row - 2) : row] == 1).any()
        cells = text_rows(body, [row], shape.columns)[0]
        is_text = not shape.fits(cells) and usual_kind(cells[1:]) in ("word", "date")
        if has_title if repeated[at] else is_text:
            length = int(np.flatnonzero(np.r_[True, keep[:row]])[-1])
            break
    _check_repeats(body.take(doubtful[repeated & (doubtful < length)]), header)
    keep[doubtful[repeated]] = False
    kept = np.flatnonzero(keep[:length])

    last = [text_rows(body, [row], shape.columns)[0] for row in np.intersect1d(kept[-_FOOTER_ROWS:], doubtful).tolist()]
    footer = 0
    while last and kept[-1 - footer] in doubtful[-2 * _HEAD_ROWS :] and _is_footer(last.pop(), shape):
        footer += 1
    return kept[: len(kept) - footer], footer + int((filled[:length] == 1).sum()), length


def _check_repeats(rows: pa.Table, header: list[list[str]]) -> None:
    """Where files were joined end to end, a header that begins like the first must be the same to its end."""
    for row in text_rows(rows, np.arange(rows.num_rows), range(rows.num_columns)):
        if row not in header:
            raise StiefelError(
                f"the header comes again with other columns ({names.listing(row)}); give all rows one header"
            )


def _dated(column: pa.ChunkedArray, kind: Kind) -> np.ndarray:
    """Which rows are surely data, as they start with a date or a day label."""
    distinct = pc.unique(column)
    dates = distinct.filter(pa.array(matches(distinct, DATE_PATTERN if kind == "date" else LABEL_PATTERN)))
    return np.ones(len(column), bool) if len(dates) == len(distinct) else np.asarray(pc.is_in(column, dates))


def _count_to_two(body: pa.Table, rows: np.ndarray) -> np.ndarray:
    """How many cells of each of these rows are filled: 0, 1, or 2 for more."""
    counts = np.zeros(len(rows), np.int8)
    for column in body.columns:
        open_rows = np.flatnonzero(counts < 2)
        if not len(open_rows):
            break
        counts[open_rows] += np.asarray(pc.not_equal(as_text(column.take(rows[open_rows])), ""))
    return counts


def _build(
    body: pa.Table,
    header: list[list[str]],
    header_width: int,
    widths: np.ndarray,
    rows: np.ndarray,
    title: str,
    notes: int,
    settings: DataSettings,
) -> tuple[Table, StiefelError | None]:
    columns = body.columns
    has_row_names = (widths == header_width + 1).all() and names.plain(header[-1][0]) not in names.KNOWN
    if has_row_names and columns[header_width].null_count < len(rows):  # R leaves the corner out
        header, header_width = [["", *row[:-1]] for row in header], header_width + 1
    chosen = max(reversed(header), key=lambda row: (bool(names.KNOWN & set(map(names.plain, row[:50]))), len(set(row))))
    labels = list(chosen)
    if not labels[0] or (names.plain(header[-1][0]) in names.DATE and _filled(header[-1]) == 1):
        labels[0] = header[-1][0]

    named = max(position for position, label in enumerate(labels) if label) + 1
    fault = None
    for column in columns[header_width:]:
        if (extra := matches(column, r"\S")).any():
            row = int(extra.argmax())
            fault = f"row {rows[row]} has {widths[row]} fields under a header of {header_width}; correct or quote them"
    if settings.short_rows == "refuse" and (short := (widths < named) & (widths > 1)).any():
        row = int(short.argmax())
        fault = (
            f"row {rows[row]} has {widths[row]} fields under a header of {named}, as if it were cut short; "
            "if its last values are only missing, set data.short_rows=pad"
        )
    used = [
        position
        for position in range(header_width)
        if any(row[position] for row in header) or matches(columns[position], r"\S").any()
    ]
    header = [[row[position] for position in used] for row in header]
    table = Table([labels[at] for at in used], [columns[at] for at in used], rows, header, title, notes)
    return table, StiefelError(fault) if fault else None


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _names_days(row: list[str]) -> bool:
    """Whether this is a header of whole numbers, such as the challenge's `stocksID,0,1,2`."""
    is_corner = not row[0] or names.plain(row[0]) in names.KNOWN
    numbers = [cell for cell in row[1:] if cell_kind(cell) == "number"]
    return is_corner and len(set(numbers)) == len(numbers) and all(map(str.isdigit, numbers))


def _can_be_header(row: list[str], shape: _Shape) -> bool:
    has_date = any(kind == "date" == cell_kind(cell) for cell, kind in zip(row, shape.kinds, strict=True))
    return not has_date and all(re.match(LABEL_PATTERN, cell) for cell in row if cell_kind(cell) == "number")


def _is_footer(row: list[str], shape: _Shape) -> bool:
    """A row of totals, or one of words alone. `SUM` in capitals may be a ticker, unless it stands in for a date."""
    label = next((cell for cell in row if cell), "")
    if names.plain(label) in _TOTALS:
        return not label.isupper() or "date" in shape.kinds or shape.kinds[0] == "number"
    is_typed = bool({"date", "number"} & set(shape.kinds))
    return is_typed and all(cell_kind(cell) == "word" for cell in row if cell) and _filled(row) < len(row)
