"""A folder with one file for each ticker, or with several long tables."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import formats
from stiefel_torch.data.files.cells import join_columns, matches
from stiefel_torch.data.files.dates import DATE_PATTERN
from stiefel_torch.data.files.limits import check_table_size
from stiefel_torch.data.files.rows import selected_rows, take_rows
from stiefel_torch.data.files.table import EmptyTableError, Grid, Table
from stiefel_torch.data.layouts import columns
from stiefel_torch.data.layouts.long import Records, place_records, read_records
from stiefel_torch.data.layouts.quotes import Quotes, ReadLog
from stiefel_torch.data.layouts.series import find_series
from stiefel_torch.errors import StiefelError

_FORMATS = formats.TEXT + formats.PARQUET + formats.EXCEL
_BATCH_FILES = 125  # enough to share the cost of finding the columns; their text is held together
_DATED = rf"{DATE_PATTERN}|^\d+$"

Contents = dict[Path, list[Grid | Table]]


def ticker_of(path: Path) -> str:
    """A file's name without its format: `BRK.B.csv.gz` gives `BRK.B`."""
    for suffixes in (formats.COMPRESSED, _FORMATS):
        if path.suffix.lower() in suffixes:
            path = path.with_suffix("")
    return path.name.encode(errors="replace").decode()


def read_folder(folder: Path, reading: ReadLog, settings: DataSettings) -> Quotes:
    """The numbers of every data file in `folder`, by role."""
    with formats.naming(folder):
        listed = sorted((path for path in folder.iterdir() if not path.name.startswith(formats.HIDDEN)), key=str)
    paths = [path for path in listed if path.suffix.lower() in _FORMATS + formats.COMPRESSED and not path.is_dir()]
    reading.set_aside["files or folders of other kinds"] += len(listed) - len(paths)
    parts: list[Records] = []
    for first in range(0, len(paths), _BATCH_FILES):
        for files in _alike(paths[first : first + _BATCH_FILES], reading, settings):
            parts += _read_files(files, reading, settings)
        check_table_size(sum(len(part.dates) for part in parts), 3, settings)
    with formats.naming(folder):
        if not parts:
            chosen = " and a row that data.where selects" if settings.where else ""
            below = "; the folders inside it are not searched" if any(path.is_dir() for path in listed) else ""
            raise StiefelError(f"the folder has no CSV, Parquet or Excel file with a table in it{chosen}{below}")
        reading.layout = "folder"
        return place_records(parts, reading, settings)


def _alike(paths: list[Path], reading: ReadLog, settings: DataSettings) -> Iterator[Contents]:
    """The files' contents, in groups with the same heading."""
    groups: dict[object, Contents] = defaultdict(dict)
    for path in paths:
        try:
            with formats.naming(path):
                contents = formats.load_cells(path, settings)
        except EmptyTableError:
            reading.set_aside["files without a table"] += 1
            continue
        groups[_heading(contents[0]) if len(contents) == 1 else path][path] = contents
    yield from groups.values()


def _heading(content: Grid | Table) -> tuple[object, ...]:
    """What like files share: their columns' names and types, or the place and the cells of their first full row."""
    if isinstance(content, Table):
        return *content.names, *(column.type for column in content.columns)
    usual = content.widths[len(content.widths) // 2]  # a footer may have more fields than the table
    cells = content.cells.columns[:usual]
    full = (row for row, width in enumerate(content.widths) if width >= usual > 1 and cells[1][row].is_valid)
    top = next(full, 0)
    return top, *((column[top].as_py() or "").strip() for column in cells)


def _read_files(files: Contents, reading: ReadLog, settings: DataSettings) -> list[Records]:
    """Files are read as one table where they can be, since finding the columns costs more than parsing a file.

    A group that cannot is halved, down to the single file that has a note among its rows, say, or a fault to be named.
    """
    paths = list(files)
    if len(paths) > 1:
        try:
            if joined := _joined(files, settings):
                table, owners = joined
                return [_records(table, owners, paths, reading, settings)]
        except StiefelError:
            pass
        halves = paths[: len(paths) // 2], paths[len(paths) // 2 :]
        return [part for half in halves for part in _read_files({at: files[at] for at in half}, reading, settings)]
    try:
        with formats.naming(paths[0]):
            table = formats.only_table(files[paths[0]], settings)
            reading.set_aside["rows of notes or totals"] += table.notes
            return [_records(table, np.zeros(len(table.rows), np.int32), paths, reading, settings)]
    except EmptyTableError:
        reading.set_aside["files without a table"] += 1
        return []


def _joined(files: Contents, settings: DataSettings) -> tuple[Table, np.ndarray] | None:
    """All the files' rows under the first file's header, and each row's file; None if any file needs a closer look."""
    contents = [content for (content,) in files.values()]
    first = formats.only_table(contents[:1], settings)
    date, start, width = _date_column(first, settings), int(first.rows[0]) - 1, len(first.names)
    if grids := [content for content in contents if isinstance(content, Grid)]:
        if not _share_header(grids, first, date):
            return None
        bodies = [grid.cells[start:] for grid in grids]
    else:
        bodies = [pa.table(content.columns, first.names) for content in contents if isinstance(content, Table)]
    owners = np.repeat(np.arange(len(bodies), dtype=np.int32), [body.num_rows for body in bodies])
    cells = pa.concat_tables(bodies, promote_options="default").columns[:width]
    table = replace(first, columns=cells, rows=np.arange(len(owners)), notes=0)
    has_only_data = not grids or matches(table.codes(date).chunk(0).dictionary, _DATED).all()
    return (table, owners) if has_only_data and all(body.num_rows for body in bodies) else None


def _share_header(grids: list[Grid], first: Table, date: int) -> bool:
    """Whether the heading names the columns of `first`, with nothing beyond them, and no file's data begin sooner."""
    (_, _, *labels), start, width = _heading(grids[0]), int(first.rows[0]) - 1, len(first.names)
    if labels[: width - 1] != first.names[1:]:
        return False
    for grid in grids:
        beyond = grid.cells.columns[width:]
        if (grid.widths[start:] < width).any() or any(column.null_count < len(column) for column in beyond):
            return False
    return start == 1 or not matches(join_columns([grid.cells.column(date)[:start] for grid in grids]), _DATED).any()


def _date_column(table: Table, settings: DataSettings) -> int:
    date = columns.date_column(table, settings)
    if date is None and not columns.holds_labels(table.columns[0]):
        raise StiefelError("found no dates; move the file out of the folder, or set data.date_column")
    return date or 0


def _records(table: Table, owners: np.ndarray, paths: list[Path], reading: ReadLog, settings: DataSettings) -> Records:
    """The rows of a table. `owners` gives each row's file among `paths`, which names its stock if no column does."""
    date = _date_column(table, settings)
    if series := find_series(table, [date], settings):
        if len({stock for _, stock in series.values()}) > 1:
            raise StiefelError("a file in a folder must hold one stock, or a column of tickers")
        table = replace(table, names=[series[at][0] if at in series else name for at, name in enumerate(table.names)])
    is_own = owners == 0
    first = table if is_own.all() else take_rows(table, is_own)
    stock = columns.stock_column(first, date, settings)  # in one file, dates repeat only if it is long
    if settings.where:
        keep = selected_rows(table, settings)
        table, owners = take_rows(table, keep), owners[keep]
    if stock is not None:
        return read_records(table, date, stock, reading, settings)
    owners, used = pd.factorize(owners)  # `data.where` may leave a file no row
    tickers = pa.DictionaryArray.from_arrays(owners.astype(np.int32), [ticker_of(paths[at]) for at in used])
    return read_records(table, date, pa.chunked_array([tickers]), reading, settings)
