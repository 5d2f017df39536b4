"""The rows that `data.where` selects."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.cells import as_text
from stiefel_torch.data.files.table import EmptyTableError, Table
from stiefel_torch.errors import StiefelError


def select_rows(table: Table, settings: DataSettings) -> Table:
    """The table with the rows that `data.where` selects."""
    return take_rows(table, selected_rows(table, settings)) if settings.where else table


def selected_rows(table: Table, settings: DataSettings) -> np.ndarray:
    """Which rows meet every condition of `SERIES=EQ,BE; EXCHANGE=NSE`, whatever their letter case."""
    keep = np.ones(len(table.rows), bool)
    for condition in filter(str.strip, (settings.where or "").split(";")):
        name, is_complete, values = condition.partition("=")
        if not is_complete:
            raise StiefelError(f"data.where cannot be {settings.where!r}: expected COLUMN=VALUE, such as SERIES=EQ")
        cells = as_text(table.columns[table.find(name.strip(), "where")])
        wanted = [value.strip().lower() for value in (values, *values.split(","))]
        keep &= np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(wanted)))
        if not keep.any():
            listed = names.listing(pc.unique(cells).to_pylist())
            raise EmptyTableError(f"data.where selects no row: {name.strip()!r} holds {listed}")
    return keep


def take_rows(table: Table, keep: np.ndarray) -> Table:
    """The table with the rows for which `keep` is true."""
    mask = pa.array(keep)
    return replace(table, columns=[column.filter(mask) for column in table.columns], rows=table.rows[keep])
