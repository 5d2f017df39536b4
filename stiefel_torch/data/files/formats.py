"""A file of any supported format to one table."""

import ast
import datetime
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.cells import as_text, is_numeric, matches
from stiefel_torch.data.files.clean_csv import read_clean_csv
from stiefel_torch.data.files.delimited import read_grid
from stiefel_torch.data.files.headers import find_tables
from stiefel_torch.data.files.limits import check_bytes, check_table_size
from stiefel_torch.data.files.numbers import NotNumberError, NumberParser, cell_place
from stiefel_torch.data.files.table import EmptyTableError, Grid, Table, text_table
from stiefel_torch.errors import StiefelError

PARQUET = (".parquet", ".pq", ".parq")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TEXT = (".csv", ".tsv", ".txt", ".dat")
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


def read_table(path: str | Path, settings: DataSettings, *, text_columns: Collection[str] = ()) -> pd.DataFrame:
    """One table with a plain row index.

    A column is numeric if each of its cells is a number or missing, and otherwise stripped text. `text_columns`,
    matched whatever their letter case, stay text, and so do codes with leading zeros.
    """
    with naming(Path(path)):
        wanted = {name.casefold() for name in text_columns}
        table = load_table(Path(path), settings, wanted)
        labels = [name or f"column {position + 1}" for position, name in enumerate(table.names)]
        if twice := [name for name, again in zip(labels, pd.Index(labels).duplicated(), strict=True) if again]:
            raise StiefelError(f"two columns are named {twice[0]!r}; rename or remove one")
        numeric = {
            position: column
            for position, column in enumerate(table.columns)
            if labels[position].casefold() not in wanted and table.kind(position) in ("number", "missing")
        }
        parser = NumberParser(list(numeric.values()), settings)
        columns = {}
        for position, (label, column) in enumerate(zip(labels, table.columns, strict=True)):
            values = _safe_numbers(column, parser, label, table) if position in numeric else None
            columns[label] = _labels(column) if values is None else values
        return pd.DataFrame(columns)


def load_table(path: Path, settings: DataSettings, text_columns: Collection[str] = ()) -> Table:
    """The file's only table, or the one that `data.table` picks."""
    if not path.is_file():
        raise StiefelError(
            "a file is needed here, not a folder or device" if path.exists() else "there is no such file"
        )
    if not path.stat().st_size:
        raise EmptyTableError("the file is empty")
    check_bytes(path.stat().st_size, settings)
    if path.suffix.lower() in PARQUET:
        with _reading("Parquet"):
            return _choose([(_read_parquet(path, settings), None)], settings)
    if path.suffix.lower() in TEXT and (table := read_clean_csv(path, settings, text_columns)):
        return table
    is_workbook = path.suffix.lower() in EXCEL
    with _reading("a workbook" if is_workbook else "CSV"):
        grids = _read_sheets(path, settings) if is_workbook else [read_grid(path, settings)]
    return _choose([found for grid in grids for found in find_tables(grid, settings)], settings)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Start the message of any error inside with the file's name."""
    try:
        yield
    except StiefelError as error:
        raise type(error)(f"{path}: {error}") from None
    except MemoryError:
        raise StiefelError(f"{path}: too large for this machine's memory; use fewer stocks or dates") from None
    except OSError as error:
        raise StiefelError(f"{path}: {error.strerror or error}") from None


@contextmanager
def _reading(form: str) -> Iterator[None]:
    """Each decompressor and file library has errors of its own for a damaged file."""
    try:
        yield
    except (StiefelError, MemoryError, PermissionError):
        raise
    except Exception as error:
        raise StiefelError(f"damaged, or not readable as {form}: {' '.join(str(error).split())[:160]}") from None


def _choose(found: list[tuple[Table, StiefelError | None]], settings: DataSettings) -> Table:
    if not found:
        raise EmptyTableError(
            "there is no table: expected a header above rows of data, in two or more columns "
            "(data.separator names an unusual separator)"
        )
    wanted, titles = settings.table, [table.title.casefold() for table, _ in found]
    if wanted is None:
        fitting = found
    elif isinstance(wanted, str):
        exact = [wanted.casefold() in (title, *title.split(": ")) for title in titles]
        near = exact if any(exact) else [wanted.casefold() in title for title in titles]
        fitting = [each for each, fits in zip(found, near, strict=True) if fits]
    else:
        fitting = [each for number, each in enumerate(found, 1) if number == wanted]
    if len(fitting) != 1:
        listed = "; ".join(f"{number} = {table.title[:60]!r}" for number, (table, _) in enumerate(found[:10], 1))
        cause = f"there are {len(found)} tables" if wanted is None else f"{wanted!r} does not pick one table"
        raise StiefelError(f"{cause}; set data.table to a number or title: {listed}")
    table, fault = fitting[0]
    if fault:
        raise fault
    return table


def _read_parquet(path: Path, settings: DataSettings) -> Table:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        check_table_size(file.metadata.num_rows, file.metadata.num_columns, settings)
        stored = file.read()
    if not stored.num_rows:
        raise EmptyTableError("there is no row of data")
    about = stored.schema.pandas_metadata or {}
    index = [name for name in about.get("index_columns", []) if name in stored.column_names]
    pairs = sorted(zip(stored.column_names, stored.columns, strict=True), key=lambda pair: pair[0] not in index)
    pairs = [
        ("" if name.startswith("__index_level_") else name.strip(), _decoded(column))
        for name, column in pairs
        if not pa.types.is_nested(column.type)
    ]
    span = next(iter(about.get("index_columns", [])), None)
    if isinstance(span, dict) and (span["name"] or all(pa.types.is_floating(column.type) for _, column in pairs)):
        # pandas stores an index that counts up as its two ends.
        counted = span["start"] + span["step"] * np.arange(stored.num_rows)
        pairs.insert(0, (str(span["name"] or ""), pa.chunked_array([counted])))
    labels = [name for name, _ in pairs]
    header = [labels]
    if len(levels := about.get("column_indexes", [])) > 1:
        corner = tuple(str(level["name"] or "") for level in levels)
        parts = [ast.literal_eval(name) if name.startswith("(") else corner for name in labels]
        header = [list(map(str, row)) for row in zip(*parts, strict=True)]
    return Table(labels, [column for _, column in pairs], np.arange(1, stored.num_rows + 1), header)


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column if is_numeric(column) or pa.types.is_temporal(column.type) else column.cast(pa.string())


def _read_sheets(path: Path, settings: DataSettings) -> list[Grid]:
    from python_calamine import CalamineWorkbook

    if path.suffix.lower() in (".xlsx", ".xlsm"):
        _check_sheet_sizes(path, settings)
    grids, has_merges = [], path.suffix.lower() in (".xlsx", ".xlsm", ".xls")
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
            check_table_size(sheet.height, sheet.width, settings)
            if sheet.height:
                rows = [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
                for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else []:
                    for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else []:
                        row[left] = rows[top][left]  # a date merged down its stocks' rows
                grids.append(Grid(text_table(rows, len(rows[0])), np.full(len(rows), len(rows[0])), name))
    return grids


def _check_sheet_sizes(path: Path, settings: DataSettings) -> None:
    """calamine allocates a sheet's whole rectangle, so its stated size is checked first."""
    from openpyxl.reader.excel import ExcelReader

    with path.open("rb") as file:
        reader = ExcelReader(file, read_only=True)
        check_bytes(sum(member.file_size for member in reader.archive.infolist()), settings)
        reader.read_manifest()
        reader.read_workbook()
        reader.read_worksheets()
        for sheet in reader.wb.worksheets:
            check_table_size(sheet.max_row or 0, sheet.max_column or 0, settings)


def _cell_text(cell: object) -> str:
    """A cell as text. A stored fraction gets an exponent, so that its point is never taken to group thousands."""
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        return repr(cell) if "e" in repr(cell) else f"{cell!r}e0"
    if isinstance(cell, datetime.datetime):
        return str((cell + datetime.timedelta(milliseconds=500)).replace(microsecond=0))
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _safe_numbers(column: pa.ChunkedArray, parser: NumberParser, name: str, table: Table) -> np.ndarray | None:
    """The column as integers or floats; None if that would lose a word, a leading zero or the digits of a long code."""
    if pa.types.is_integer(column.type) and not column.null_count:
        return column.to_numpy()
    try:
        values = parser.parse(column, cell_place(name, table.rows))
    except NotNumberError:
        return None
    if is_numeric(column) or (values > np.floor(values)).any():
        return values
    if matches(column, r"^\s*(0\d+|\d{16,})\s*$").any():
        return None
    return values.astype(np.int64) if (np.abs(values) < 2**53).all() else values


def _labels(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_timestamp(column.type):
        return column.to_pandas()
    text = as_text(column)
    return pc.if_else(pc.equal(text, ""), None, text).to_pandas()
