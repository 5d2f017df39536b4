"""The size limit, checked before the memory is spent."""

from stiefel_torch.config.data import DataSettings
from stiefel_torch.errors import StiefelError

_BYTES_PER_CELL = 40
_LONG_TABLE_COLUMNS = 12


def check_panel_size(dates: int, stocks: int, settings: DataSettings) -> None:
    """Refuse a panel of more than `data.max_cells` cells."""
    if dates * stocks > settings.max_cells:
        raise _too_large(f"{dates:,} dates by {stocks:,} stocks", settings)


def check_table_size(rows: int, columns: int, settings: DataSettings) -> None:
    """Refuse too large a table. A narrow one spends a row on each value, so its rows count as two cells each."""
    if rows * (columns if columns > _LONG_TABLE_COLUMNS else 2) > settings.max_cells:
        raise _too_large(f"{rows:,} or more rows of {columns:,} columns", settings)


def check_bytes(size: int, settings: DataSettings) -> None:
    """Refuse more bytes than any table within the limit needs."""
    if size > _BYTES_PER_CELL * settings.max_cells:
        raise _too_large(f"{size:,} or more bytes, at {_BYTES_PER_CELL} a cell,", settings)


def _too_large(what: str, settings: DataSettings) -> StiefelError:
    return StiefelError(
        f"too large: {what} exceed the limit of {settings.max_cells:,} cells; use less data, or raise data.max_cells"
    )
