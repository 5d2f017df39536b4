"""A folder with one file for each ticker."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import formats as files
from stiefel_torch.data.files.dates import encode_dates
from stiefel_torch.data.files.limits import check_table_size
from stiefel_torch.data.files.table import EmptyTableError
from stiefel_torch.data.layouts import columns
from stiefel_torch.data.layouts.arrange import Records, find_records
from stiefel_torch.data.layouts.quotes import Quotes, Reading, from_records
from stiefel_torch.errors import StiefelError

_FORMATS = files.TEXT + files.PARQUET + files.EXCEL


def ticker_of(path: Path) -> str:
    """A file's name without its format: `BRK.B.csv.gz` gives `BRK.B`."""
    for suffixes in (files.COMPRESSED, _FORMATS):
        if path.suffix.lower() in suffixes:
            path = path.with_suffix("")
    return path.name.encode(errors="replace").decode()


def read_folder(folder: Path, reading: Reading, settings: DataSettings) -> Quotes:
    """The numbers of every data file in `folder`. Dates are parsed together, so one file can settle their order."""
    with files.naming(folder):
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$", "_")))
    parts: list[Records] = []
    rows = 0
    for path in paths:
        if path.is_dir() or path.suffix.lower() not in _FORMATS + files.COMPRESSED:
            reading.set_aside["files or folders of other kinds"] += 1
            continue
        try:
            with files.naming(path):
                parts.append(_read_file(path, reading, settings))
                rows += len(parts[-1].values)
                check_table_size(rows, 3, settings)
        except EmptyTableError:
            reading.set_aside["files without a table"] += 1
    with files.naming(folder):
        if not parts:
            raise StiefelError("the folder has no CSV, Parquet or Excel file with a table in it")
        reading.layout = "folder"
        dates = pa.chunked_array([chunk for part in parts for chunk in part.dates.chunks])
        stocks = pa.chunked_array([chunk for part in parts for chunk in part.stocks.chunks])
        values = np.concatenate([part.values for part in parts])
        return from_records(values, encode_dates(dates, parts[0].date_name, settings), stocks, reading, settings)


def _read_file(path: Path, reading: Reading, settings: DataSettings) -> Records:
    table = files.load_table(path, settings)
    reading.set_aside["rows of notes or totals"] += table.notes
    date = columns.date_column(table, settings)
    if date is None and not columns.holds_labels(table.columns[0]):
        raise StiefelError("found no dates; move the file out of the folder, or set data.date_column")
    records = find_records(table, date or 0, ticker_of(path), reading, settings, in_folder=True)
    if records is None:
        raise StiefelError("a file in a folder must hold one stock, or a column of tickers")
    return records
