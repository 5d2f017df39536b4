"""A file's cells before they have a meaning."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_codes, is_numeric
from stiefel_torch.data.files.dates import DATE_PATTERN
from stiefel_torch.data.files.numbers import cell_place, is_missing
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
    rows: np.ndarray
    header: list[list[str]] = field(default_factory=list)
    title: str = ""
    notes: int = 0

    def find(self, name: str, setting: str) -> int:
        """The position of the column that `data.<setting>` names, spelt exactly or nearly so."""
        position = names.spelt(self.names, name)
        if position is None:
            raise StiefelError(f"data.{setting} cannot be {name!r}: the columns are {names.listing(self.names)}")
        return position

    def kind(self, position: int) -> Kind:
        """What most of a column's cells look like."""
        if position not in self._kinds:
            self._kinds[position] = _column_kind(self.columns[position])
        return self._kinds[position]

    def first_kind(self, position: int) -> Kind:
        """What a column's first filled cell looks like: a quick look, for each of thousands of columns."""
        column = self.columns[position]
        if is_numeric(column):
            return "number"
        first = column[0] if column[0].is_valid else next(iter(column.drop_null()), "")
        return cell_kind(str(first).strip())

    def codes(self, position: int) -> pa.ChunkedArray:
        """A column of labels as `as_codes` gives it, worked out once."""
        if position not in self._codes:
            self._codes[position] = as_codes(self.columns[position])
        return self._codes[position]

    def place(self, position: int) -> Callable[[int], str]:
        """Words for where each cell of a column is."""
        return cell_place(self.names[position], self.rows)

    @cached_property
    def _codes(self) -> dict[int, pa.ChunkedArray]:
        return {}

    @cached_property
    def _kinds(self) -> dict[int, Kind]:
        return {}


def cell_kind(cell: str) -> Kind:
    """What a stripped cell looks like. This only sorts rows and columns; the parsers decide what a cell means."""
    if is_missing(cell):
        return "missing"
    if _DATE.match(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(cell) else "word"


def usual_kind(cells: list[str]) -> Kind:
    """The commonest kind among the cells that are not missing."""
    kinds = Counter(kind for kind in map(cell_kind, cells) if kind != "missing")
    return kinds.most_common(1)[0][0] if kinds else "missing"


def _column_kind(column: pa.ChunkedArray) -> Kind:
    if is_numeric(column):
        return "number"
    cells = column.drop_null() if column.null_count else column
    spread = np.linspace(0, len(cells) - 1, min(len(cells), _SAMPLE)).astype(int)
    return usual_kind([str(cells[at]).strip() for at in spread.tolist()])
