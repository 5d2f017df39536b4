"""The size limit, checked before the memory is spent."""

from collections.abc import Callable
from pathlib import Path
from typing import IO

from stiefel_torch.config.data import DataSettings
from stiefel_torch.errors import StiefelError

_BLOCK = 1 << 24
_USUAL_EXPANSION = 20  # files of prices have 3 to 10
_BYTES_PER_CELL = 40
_LONG_TABLE_COLUMNS = 12


def check_panel_size(dates: int, stocks: int, settings: DataSettings) -> None:
    """Refuse a panel of more than `data.max_cells` cells."""
    if dates * stocks > settings.max_cells:
        raise _too_large(f"{dates:,} dates by {stocks:,} stocks", settings)


def check_table_size(rows: int, columns: int, settings: DataSettings) -> None:
    """Refuse too large a table. A narrow one spends a row on each value, so its rows count as two cells each."""
    if rows * (columns if columns > _LONG_TABLE_COLUMNS else 2) > settings.max_cells:
        raise _too_large(f"{rows:,} or more rows" + (f" of {columns:,} columns" if columns > 1 else ""), settings)


def check_bytes(size: int, settings: DataSettings) -> None:
    """Refuse more bytes than any table within the limit needs."""
    if size > _BYTES_PER_CELL * settings.max_cells:
        raise _too_large(f"{size:,} or more bytes, at {_BYTES_PER_CELL} a cell,", settings)


def check_expansion(path: Path, opener: Callable[..., IO[bytes]], settings: DataSettings) -> None:
    """Measure a compressed file before any of it is held, if it expands far more than prices do."""
    size = lines = 0
    with path.open("rb") as packed, opener(packed) as stream:
        while (block := stream.read(_BLOCK)) and size + len(block) > _USUAL_EXPANSION * packed.tell():
            size, lines = size + len(block), lines + block.count(b"\n")
            check_bytes(size, settings)
            check_table_size(lines, 1, settings)


def _too_large(what: str, settings: DataSettings) -> StiefelError:
    return StiefelError(
        f"too large: {what} exceed the limit of {settings.max_cells:,} cells; use less data, or raise data.max_cells"
    )
