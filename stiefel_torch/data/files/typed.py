"""Parquet files and data frames to tables. Their header is known, and their cells have types."""

import ast
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import is_numeric, to_arrow
from stiefel_torch.data.files.limits import check_table_size
from stiefel_torch.data.files.table import EmptyTableError, Table
from stiefel_torch.errors import StiefelError

Column = tuple[Any, pa.ChunkedArray]  # its name, which is a tuple under several header rows, and its cells


def read_parquet(stream: IO[bytes], title: str, settings: DataSettings) -> Table:
    """A Parquet file, with the index and the header rows that pandas may have stored in it."""
    from pyarrow import parquet

    file = parquet.ParquetFile(stream, pre_buffer=False)
    check_table_size(file.metadata.num_rows, file.metadata.num_columns, settings)
    return _stored_table(file.read(), title)


def is_partitioned(path: Path) -> bool:
    """Whether this is one Parquet table, stored in folders that are named like `year=2024`."""
    return path.is_dir() and any(folder.is_dir() for folder in path.glob("*=*"))


def read_partitions(folder: Path, settings: DataSettings) -> Table:
    """A Parquet table that is stored in parts. The folders' names become columns of text, so `0700` keeps its zero."""
    from pyarrow import dataset

    keys = dataset.dataset(folder, partitioning="hive").partitioning.schema.names
    as_text = dataset.partitioning(pa.schema(dict.fromkeys(keys, pa.string())), flavor="hive")
    parts = dataset.dataset(folder, partitioning=as_text)
    check_table_size(parts.count_rows(), len(parts.schema), settings)
    return _stored_table(parts.to_table().combine_chunks(), "")


def _stored_table(stored: pa.Table, title: str) -> Table:
    about = stored.schema.pandas_metadata or {}
    types = {column["field_name"]: column["numpy_type"] or "" for column in about.get("columns", [])}
    levels = [level["name"] for level in about.get("column_indexes", [])]
    index, columns = [], []
    for name, cells in zip(stored.column_names, stored.columns, strict=True):
        if types.get(name, "").startswith("period["):
            ordinals = cells.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
            cells = to_arrow(pd.PeriodIndex.from_ordinals(ordinals, freq=pd.PeriodDtype(types[name]).freq))
        if name in about.get("index_columns", []):
            index.append(("" if name.startswith("__index_level_") else name, cells))
        else:
            columns.append((ast.literal_eval(name) if len(levels) > 1 and name.startswith("(") else name, cells))
    for span in about.get("index_columns", []):
        if isinstance(span, dict):  # pandas stores an index that counts up as its two ends
            counted = pd.RangeIndex(stored.num_rows) * span["step"] + span["start"]
            index += _counted(counted.rename(span["name"]), columns)
    return _table(index + columns, levels, title)


def frame_table(frame: Any) -> Table:
    """A pandas or polars frame as the table that its Parquet file would give."""
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if isinstance(frame, pd.DataFrame):
        columns = [(name, to_arrow(cells)) for name, cells in frame.items()]
        if isinstance(frame.index, pd.RangeIndex):
            index = _counted(frame.index, columns)
        else:
            levels = map(frame.index.get_level_values, range(frame.index.nlevels))
            index = [(level.name, to_arrow(level)) for level in levels]
        return _table(index + columns, frame.columns.names, "")
    if not hasattr(frame, "__arrow_c_stream__"):
        raise StiefelError(f"the data must be a path, or a pandas or polars DataFrame, not {type(frame).__name__}")
    stored = pa.table(frame)
    return _table(list(zip(stored.column_names, stored.columns, strict=True)), [], "")


def _counted(index: pd.Index, columns: list[Column]) -> list[Column]:
    """An index that counts the rows, as day labels, if it has a name or the table has nothing else but values."""
    is_needed = index.name or all(pa.types.is_floating(cells.type) for _, cells in columns)
    return [(index.name, to_arrow(index))] if is_needed else []


def _table(columns: list[Column], levels: Sequence[Any], title: str) -> Table:
    columns = [(name, cells) for name, cells in columns if not pa.types.is_nested(cells.type)]
    if not columns:
        raise EmptyTableError("there is no row of data")
    header = [[_label(name) for name, _ in columns]]
    labels = header[0]
    if len(levels) > 1:
        # Above an index stand the names of the header rows, such as yfinance's `Price` and `Ticker`.
        stacks = [name if isinstance(name, tuple) else levels for name, _ in columns]
        header = [list(map(_label, row)) for row in zip(*stacks, strict=True)]
        row = max(header, key=lambda row: sum(names.plain(cell) in names.FIELD for cell in row))
        labels = [row[at] if isinstance(name, tuple) else labels[at] for at, (name, _) in enumerate(columns)]
    rows = np.arange(1, len(columns[0][1]) + 1)
    return Table(labels, [_plain(cells) for _, cells in columns], rows, header, title)


def _label(name: Any) -> str:
    return "" if name is None else str(name).strip()


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers and times as they are, and all else as text."""
    if pa.types.is_dictionary(cells.type):
        cells = pa.chunked_array([chunk.dictionary.cast(pa.string()).take(chunk.indices) for chunk in cells.chunks])
    return cells if is_numeric(cells) or pa.types.is_temporal(cells.type) else cells.cast(pa.string())
