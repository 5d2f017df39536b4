"""A workbook's sheets to grids of cells, by calamine."""

import datetime
from typing import IO

import numpy as np
import pyarrow as pa

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.limits import check_table_size
from stiefel_torch.data.files.table import Grid


def read_sheets(stream: IO[bytes], suffix: str, settings: DataSettings) -> list[Grid]:
    """The sheets that a user sees on opening the workbook, and a hidden one only if `data.table` is its name."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    grids, has_merges = [], suffix in (".xlsx", ".xlsm", ".xls")
    with CalamineWorkbook.from_filelike(stream) as book:
        for about in book.sheets_metadata:
            if about.visible != SheetVisibleEnum.Visible and about.name.casefold() != str(settings.table).casefold():
                continue
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=has_merges)
            check_table_size(sheet.height, sheet.width, settings)
            if not sheet.height:
                continue
            rows = [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else []:
                for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else []:
                    row[left] = rows[top][left]  # a date merged down its stocks' rows
            columns = [pa.array([cell or None for cell in column], pa.string()) for column in zip(*rows, strict=True)]
            cells = pa.table(columns, names=[f"f{position}" for position in range(len(columns))])
            grids.append(Grid(cells, np.full(len(rows), len(columns)), about.name))
    return grids


def _cell_text(cell: object) -> str:
    """A cell as text. A stored fraction gets an exponent, so that its point is never taken to group thousands."""
    if isinstance(cell, float):
        if cell.is_integer():
            return str(int(cell))
        return repr(cell) if "e" in repr(cell) else f"{cell!r}e0"
    if isinstance(cell, datetime.datetime):
        return str((cell + datetime.timedelta(milliseconds=500)).replace(microsecond=0))
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
