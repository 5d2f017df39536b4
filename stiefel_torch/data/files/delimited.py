"""Delimited text, compressed or not, to a grid of cells."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
from pandas.io.common import get_handle
from pyarrow import csv as arrow_csv

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.limits import check_bytes, check_table_size
from stiefel_torch.data.files.table import Grid, text_table
from stiefel_torch.errors import StiefelError

# A file of semicolons may be full of decimal commas, so the comma loses a tie.
_SEPARATORS = "\t;|,"
_HEAD_CHARACTERS = 1 << 18
_BLOCK_CHARACTERS = 1 << 24
_HEAD_LINES = 200
_NOT_TEXT = "not CSV, Parquet or Excel, or not {} text; for text, set data.encoding, such as cp1252 or utf-16"


def read_grid(path: Path, settings: DataSettings) -> Grid:
    """Every row of the file, with cells as they are written."""
    try:
        with get_handle(path, "r", encoding=settings.encoding, compression="infer") as opened:
            return parse_text(opened.handle, 0 if opened.compression["method"] else path.stat().st_size, settings)[0]
    except UnicodeError:
        raise StiefelError(_NOT_TEXT.format(settings.encoding)) from None
    except LookupError:
        raise StiefelError(f"data.encoding cannot be {settings.encoding!r}: there is no such encoding") from None


def parse_text(stream: IO[str], size: int, settings: DataSettings) -> tuple[Grid, str]:
    """The cells of a text and their separator. Its `size` in bytes, 0 if unknown, lets a huge one fail early."""
    head = _whole_rows(stream, _HEAD_CHARACTERS).removeprefix("\N{BYTE ORDER MARK}")
    if "\0" in head:
        raise StiefelError(_NOT_TEXT.format(settings.encoding))
    lines = io.StringIO(head, newline="").readlines()
    separator = settings.separator or _find_separator(lines[:_HEAD_LINES])
    if size > len(head) > 0:
        # Rows can grow as stocks list, so the estimate is refused only when a third of it is still too much.
        check_table_size(size * len(lines) // len(head) // 3, lines[-1].count(separator) + 1, settings)

    parts, widths, characters = [], [], 0
    for block in _blocks(stream, head):
        if "\0" in block:
            raise StiefelError("damaged: the text runs into zero bytes, as an unfinished download does")
        characters += len(block)
        check_bytes(characters, settings)
        part, width = _parse(block, separator, settings)
        parts.append(part)
        widths.append(width)
        check_table_size(sum(map(len, widths)), max(part.num_columns for part in parts), settings)
    if not parts:
        return Grid(pa.table({}), np.zeros(0, int)), separator
    return Grid(pa.concat_tables(parts, promote_options="default"), np.concatenate(widths)), separator


def _blocks(stream: IO[str], block: str) -> Iterator[str]:
    while block:
        yield block
        block = _whole_rows(stream, _BLOCK_CHARACTERS)


def _whole_rows(stream: IO[str], characters: int) -> str:
    """About that many characters, ending with a row: a line end inside quotes does not end one."""
    block = stream.read(characters) + stream.readline(_BLOCK_CHARACTERS)
    quotes = block.count('"') if '"' in block else 0
    more: list[str] = []
    while quotes % 2 and len(more) < _HEAD_LINES:
        more.append(stream.readline(_HEAD_CHARACTERS))
        quotes += more[-1].count('"')
    return block + "".join(more)


def _find_separator(lines: list[str]) -> str:
    """The separator that splits the most lines into the same number of fields."""

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in _rows(lines, separator) if len(row) > 1)
        return max(widths.values(), default=0)

    return max(_SEPARATORS, key=agreement)


def _rows(lines: list[str] | io.StringIO, separator: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True)
    except csv.Error:  # under a wrong separator, a wide row is one field past the module's limit
        if separator in _SEPARATORS and isinstance(lines, list):
            return
        raise


def _parse(block: str, separator: str, settings: DataSettings) -> tuple[pa.Table, np.ndarray]:
    """Arrow reads a block of even rows; the csv module reads one with titles, footers or padding."""
    has_quotes = '"' in block
    is_padded = separator == " " or (has_quotes and f'{separator} "' in block)
    if not is_padded:
        width = len(next(_rows([block[: _line_end(block)]], separator), []))
        columns = [f"f{column}" for column in range(max(width, 1))]
        data = block.encode()
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=columns, block_size=len(data) + 1, use_threads=False),
                arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(columns, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
            return table, np.full(table.num_rows, len(columns), np.int32)
        except pa.ArrowInvalid:
            pass
    rows = list(_rows(io.StringIO(block, newline=""), separator))
    widths = np.array([len(row) for row in rows], np.int32)
    check_table_size(len(rows), int(widths.max()), settings)
    return text_table(rows, max(int(widths.max()), 1)), widths


def _line_end(block: str) -> int:
    ends = [end for end in (block.find("\n"), block.find("\r", 0, _HEAD_CHARACTERS)) if end >= 0]
    return min(ends, default=len(block))
