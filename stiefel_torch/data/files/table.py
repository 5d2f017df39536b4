"""A file's cells before they have a meaning."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_text, is_numeric
from stiefel_torch.data.files.dates import DATE_PATTERN
from stiefel_torch.data.files.numbers import MISSING
from stiefel_torch.errors import StiefelError

Kind = Literal["date", "number", "word", "missing"]

_DATE = re.compile(DATE_PATTERN, re.IGNORECASE)
_NUMBER = re.compile(r"[^\w]*(\d[\d\W]*(e[+-]?\d+\W*)?|inf|infinity)", re.IGNORECASE)
_SAMPLE = 25


class EmptyTableError(StiefelError):
    """There is no row of data."""


@dataclass(frozen=True)
class Grid:
    """Every row of a text file or a sheet, as text, with null for an empty cell. `widths` counts each row's fields."""

    cells: pa.Table
    widths: np.ndarray
    name: str = ""


@dataclass(frozen=True)
class Table:
    """The columns under one header.

    `header` holds every header row, and `names` the one that names the columns. `rows` gives each data row's
    number in the file, and `notes` counts the rows of text and totals that were passed over.
    """

    names: list[str]
    columns: list[pa.ChunkedArray]
    rows: np.ndarray | range
    header: list[list[str]] = field(default_factory=list)
    title: str = ""
    notes: int = 0

    def find(self, name: str, setting: str) -> int:
        """The position of the column that `data.<setting>` names, spelt exactly or nearly so."""
        position = self.names.index(name) if name in self.names else names.best(self.names, [names.plain(name)])
        if position is None:
            raise StiefelError(f"data.{setting} cannot be {name!r}: the columns are {names.listing(self.names)}")
        return position

    def kind(self, position: int) -> Kind:
        """What most of a column's cells look like."""
        if position not in self._kinds:
            self._kinds[position] = _column_kind(self.columns[position])
        return self._kinds[position]

    @cached_property
    def _kinds(self) -> dict[int, Kind]:
        return {}


def cell_kind(cell: str) -> Kind:
    """What a stripped cell looks like. This only sorts rows and columns; the parsers decide what a cell means."""
    if cell.lower() in MISSING:
        return "missing"
    if _DATE.match(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(cell) else "word"


def usual_kind(cells: list[str]) -> Kind:
    """The commonest kind among the cells that are not missing."""
    kinds = Counter(kind for kind in map(cell_kind, cells) if kind != "missing")
    return kinds.most_common(1)[0][0] if kinds else "missing"


def text_table(rows: list[list[str]], width: int) -> pa.Table:
    """Rows of any length as `width` columns of text."""
    padded = pa.array([cell or None for row in rows for cell in row + [""] * (width - len(row))], pa.string())
    by_column = padded.take(np.arange(len(padded)).reshape(len(rows), width).T.ravel())
    return pa.table({f"f{column}": by_column.slice(column * len(rows), len(rows)) for column in range(width)})


def _column_kind(column: pa.ChunkedArray) -> Kind:
    if is_numeric(column):
        return "number"
    cells = column.drop_null() if column.null_count else column
    spread = np.linspace(0, len(cells) - 1, min(len(cells), _SAMPLE)).astype(int)
    return usual_kind(as_text(cells.take(spread)).to_pylist())
