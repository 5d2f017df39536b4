"""Delimited text to a grid of cells. Arrow's CSV reader does all the splitting."""

import io
import re
from collections import Counter, defaultdict
from itertools import islice
from typing import IO

import numpy as np
import pyarrow as pa
from pyarrow import csv

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.limits import check_bytes, check_table_size
from stiefel_torch.data.files.table import Grid
from stiefel_torch.errors import StiefelError

# A file of semicolons may be full of decimal commas, so the comma loses a tie.
_SEPARATORS = ("\t", ";", "|", ",")
_READ_CHARACTERS = 1 << 20
_HEAD_LINES = 120  # as many as are searched for the header
_SAMPLE_LINES = 25
_BLOCK = 1 << 26  # Arrow pays for each column of each block, so a wide file wants few blocks
_NOT_TEXT = "not CSV, Parquet or Excel, or not {} text; for text, set data.encoding, such as cp1252 or utf-16"


def read_text(stream: IO[bytes], name: str, settings: DataSettings) -> Grid:
    """Every row of the text, with cells as they are written. `name` is the grid's."""
    text = _as_utf8(stream, settings)
    if text.endswith(b"\n\n"):
        text = text.rstrip(b"\n") + b"\n"
    separator, width = _shape(text, settings)
    mark = re.escape(separator.encode())
    if separator == " ":
        text = re.sub(rb"(?m)^ +| +$|(?<= ) +", b"", text)
    elif b'"' in text and separator.encode() + b' "' in text:  # to Arrow, a quote after a space is part of the cell
        text = re.sub(rb"(?m)(^|" + mark + rb') +"', rb'\1"', text)

    # Titles, notes and rows cut short have other widths than the table's. They are read apart, and put back.
    uneven: dict[int, dict[int, str]] = defaultdict(dict)
    cells = _split(text, separator, width, uneven)
    widths = np.full(cells.num_rows + sum(map(len, uneven.values())), width, np.int32)
    check_table_size(len(widths), max([width, *uneven]), settings)
    if b'"' in text and len(widths) < text.count(b"\n") + (not text.endswith(b"\n")):
        _check_quotes(text, mark, width)
    if not uneven:
        return Grid(cells, widths, name)
    parts = [cells]
    for count, rows in uneven.items():
        widths[list(rows)] = count
        parts.append(_split("\n".join([*rows.values(), ""]).encode(), separator, count, {}))
    places = np.concatenate([np.flatnonzero(widths == count) for count in (width, *uneven)])
    cells = pa.concat_tables(parts, promote_options="default")
    is_in_order = (np.diff(places) > 0).all()  # as with a footer, which then costs no copy of the table
    return Grid(cells if is_in_order else cells.take(places.argsort(kind="stable")), widths, name)


def _as_utf8(stream: IO[bytes], settings: DataSettings) -> bytes:
    """The text in UTF-8, with one kind of line end and without a byte-order mark."""
    text, lines = io.BytesIO(), 0
    try:
        with io.TextIOWrapper(stream, settings.encoding) as reader:
            while block := reader.read(_READ_CHARACTERS):
                if "\0" in block:
                    if block.endswith("\0" * 8):
                        raise StiefelError("damaged: the text runs into zero bytes, as an unfinished download does")
                    raise StiefelError(_NOT_TEXT.format(settings.encoding))
                text.write(block.replace("\N{BYTE ORDER MARK}", "").encode())
                check_bytes(text.tell(), settings)
                check_table_size(lines := lines + block.count("\n"), 1, settings)
    except UnicodeError:
        raise StiefelError(_NOT_TEXT.format(settings.encoding)) from None
    except LookupError:
        raise StiefelError(f"data.encoding cannot be {settings.encoding!r}: there is no such encoding") from None
    return text.getvalue() or b"\n"


def _check_quotes(text: bytes, mark: bytes, width: int) -> None:
    """A quoted cell may hold a line break, but not whole rows: those were swallowed by a quote that is not closed."""
    for cell in re.finditer(rb'(?m)(?:^|%b)"((?:[^"]+|"")*+)' % mark, text):
        if any(len(re.findall(mark, line)) == width - 1 for line in cell[1].splitlines()[1:]):
            line = text.count(b"\n", 0, cell.start(1)) + 1
            raise StiefelError(f"line {line} opens a quote that it does not close, which swallows the next rows")


def _shape(text: bytes, settings: DataSettings) -> tuple[str, int]:
    """The separator that splits the most of the first lines into the same number of fields, and that number."""
    head = b"".join(islice(io.BytesIO(text), _HEAD_LINES))
    lines = (re.sub(rb'"[^"]*"', b"x", head) if b'"' in head else head).split(b"\n")
    lines = lines[:: 1 + len(lines) // _SAMPLE_LINES]
    shapes = []
    for separator in [settings.separator] if settings.separator else _SEPARATORS:
        mark = separator.encode()
        if mark in head:
            widths = Counter([len(line.split()) if mark == b" " else line.count(mark) + 1 for line in lines])
            shapes += [(count, separator, width) for width, count in widths.items() if width > 1]
    return max(shapes, key=lambda shape: shape[0], default=(0, settings.separator or ",", 1))[1:]


def _split(text: bytes, separator: str, width: int, uneven: dict[int, dict[int, str]]) -> pa.Table:
    """The rows of `width` fields, as text. Any other goes into `uneven`, by its width and then by its position."""

    def set_apart(row: csv.InvalidRow) -> str:
        uneven[row.actual_columns][row.number - 1] = row.text
        return "skip"

    columns = [f"f{column}" for column in range(width)]
    return csv.read_csv(
        pa.BufferReader(text),
        # Only on one thread does Arrow number the rows.
        csv.ReadOptions(column_names=columns, block_size=_BLOCK, use_threads=False),
        csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_apart
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(columns, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
