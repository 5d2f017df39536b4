"""A shortcut for a large, clean CSV file: its first rows give the shape, and the rest go straight to numbers."""

import io
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.cells import as_codes, matches
from stiefel_torch.data.files.dates import DATE_PATTERN
from stiefel_torch.data.files.delimited import parse_text
from stiefel_torch.data.files.headers import find_tables, is_total
from stiefel_torch.data.files.limits import check_table_size
from stiefel_torch.data.files.table import Table
from stiefel_torch.errors import StiefelError

SMALLEST_BYTES = 1 << 21
_HEAD_BYTES = 1 << 16
_HEAD_LINES = 8
_BLOCK_BYTES = 1 << 25
_LONGEST_ROW_BYTES = 1 << 23
_MOST_THREADS = 8
_MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "#N/A"]


def read_clean_csv(path: Path, settings: DataSettings, text_columns: Collection[str]) -> Table | None:
    """The table that the general reader would find; None at any irregularity, which is left to that reader."""
    is_plain = settings.encoding == "utf-8" and settings.decimal != "comma" and not settings.missing
    if not is_plain or settings.table is not None or path.stat().st_size < SMALLEST_BYTES:
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES) + b"".join(file.readline(_LONGEST_ROW_BYTES) for _ in range(_HEAD_LINES))
    lines = head.splitlines(keepends=True)
    try:
        grid, separator = parse_text(io.StringIO(head.decode(), newline=""), 0, settings)
        ((table, fault),) = find_tables(grid, settings)
    except (StiefelError, ValueError):
        return None
    first = int(table.rows[0]) - 1
    is_even = len(grid.widths) == len(lines) == first + len(table.rows) and grid.widths[-1] == len(table.columns)
    numeric = _fractional_columns(table) & ~np.isin([name.casefold() for name in table.names], list(text_columns))
    if fault or not is_even or not numeric.any() or numeric.all():
        return None

    start = sum(map(len, lines[:first]))
    body = _parse(path, start, separator, numeric, settings)
    if body is None:
        return None
    columns = [each if is_number else as_codes(each) for each, is_number in zip(body.columns, numeric, strict=True)]
    if not _is_all_data(table, columns, numeric):
        return None
    return replace(table, columns=columns, rows=range(first + 1, first + 1 + body.num_rows))


def _fractional_columns(table: Table) -> np.ndarray:
    """Which columns hold plain numbers with a decimal point, or nothing as yet. Whole numbers may be codes."""
    cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
    shape = len(table.columns), len(table.rows)
    missing = np.asarray(pc.or_(cells.is_null(), pc.is_in(cells, pa.array(_MISSING)))).reshape(shape)
    plain = matches(cells, r"^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$").reshape(shape)
    if not matches(cells, r"^-?(0\.\d+|\d+\.(\d\d?|\d{4,}))$").any():  # 1.234 alone may group thousands
        return np.zeros(len(table.columns), bool)
    return (plain | missing).all(axis=1) & (matches(cells, r"\.").reshape(shape).any(axis=1) | missing.all(axis=1))


def _parse(path: Path, start: int, separator: str, numeric: np.ndarray, settings: DataSettings) -> pa.Table | None:
    """The rows from byte `start` on, in blocks on several threads; None if one does not fit the columns' types."""
    size, threads = path.stat().st_size, min(_MOST_THREADS, os.cpu_count() or 1)
    count = threads * -(-(size - start) // (threads * _BLOCK_BYTES))
    edges = {start, size}
    with path.open("rb") as file:
        for offset in np.linspace(start, size, count + 1)[1:-1].astype(int):
            file.seek(offset)
            rest = file.readline(_LONGEST_ROW_BYTES)
            if len(rest) == _LONGEST_ROW_BYTES:
                return None
            edges.add(int(offset) + len(rest))
    text = pa.dictionary(pa.int32(), pa.string())
    types = {f"f{position}": pa.float64() if is_number else text for position, is_number in enumerate(numeric)}
    convert = csv.ConvertOptions(column_types=types, null_values=_MISSING)

    def parse(span: tuple[int, int]) -> pa.Table:
        with pa.OSFile(str(path)) as file:
            file.seek(span[0])
            block = file.read_buffer(span[1] - span[0])
        options = csv.ReadOptions(column_names=list(types), block_size=block.size + 1, use_threads=False)
        return csv.read_csv(pa.BufferReader(block), options, csv.ParseOptions(delimiter=separator), convert)

    parts, spans = [], list(pairwise(sorted(edges)))
    pool = ThreadPoolExecutor(threads)
    try:
        for part in pool.map(parse, spans):
            parts.append(part)
            rows = sum(part.num_rows for part in parts)
            check_table_size(max(rows, rows * len(spans) // len(parts) // 3), len(types), settings)
    except (pa.ArrowInvalid, UnicodeError):
        return None
    finally:
        pool.shutdown(cancel_futures=True)
    return pa.concat_tables(parts)


def _is_all_data(head: Table, columns: list[pa.ChunkedArray], numeric: np.ndarray) -> bool:
    """Whether the rows are free of notes, totals and repeated headers, any of which shows in the labels."""
    texts = np.flatnonzero(~numeric)
    dated = [position for position in texts[:20] if head.kind(position) == "date"]
    key = dated[0] if dated else texts[0]
    labels = columns[key].chunk(0).dictionary
    if dated:
        return bool(matches(labels, DATE_PATTERN).all())
    ends_in_numbers = any(columns[position][-1].is_valid for position in np.flatnonzero(numeric))
    is_note = matches(labels, r'^$|^"').any() or head.names[key] in labels.to_pylist()
    return ends_in_numbers and not is_note and not is_total(columns[key][-1].as_py())
