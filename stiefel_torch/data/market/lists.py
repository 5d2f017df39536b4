"""Small tables about stocks, such as a universe or sectors: their columns, and which stocks their tickers name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files import names
from stiefel_torch.data.files.formats import read_table
from stiefel_torch.data.files.numbers import is_missing
from stiefel_torch.data.frames import to_pandas
from stiefel_torch.errors import StiefelError


def stock_table(source: Any, stocks: pd.Index, settings: DataSettings) -> pd.DataFrame:
    """A file or a frame as a table with named columns. Of the data file's settings, only the encoding applies."""
    if isinstance(source, str | Path):
        text_columns = [*names.STOCK, *map(str, stocks)]
        table = read_table(source, DataSettings(encoding=settings.encoding), text_columns=text_columns)
        if table.columns[0] in stocks and names.plain(table.columns[0]) not in names.STOCK:
            # The file has no header, and its first row was taken for one.
            table = pd.concat([table.columns.to_frame().T, table], ignore_index=True)
        return table
    table = to_pandas(source)
    if table.index.name is not None or not pd.api.types.is_integer_dtype(table.index):
        table = table.rename_axis(table.index.name or "stocks").reset_index()
    return table.rename(columns=str).reset_index(drop=True)


def find_column(table: pd.DataFrame, wanted: Sequence[str]) -> str | None:
    """The column with the most preferred of the `wanted` names."""
    position = names.best(list(table.columns), wanted)
    return None if position is None else table.columns[position]


def value_column(table: pd.DataFrame, tickers: str, wanted: Sequence[str]) -> str:
    """The column beside the `tickers` that has one of the `wanted` names, or else the only one."""
    others = [name for name in table.columns if name != tickers]
    column = find_column(table[others], wanted) or (others[0] if len(others) == 1 else None)
    if column is None:
        listed = names.listing(list(table.columns))
        raise StiefelError(f"cannot tell which of {listed} is the {wanted[0]}; name it {wanted[0]!r}")
    return column


def filled_cells(column: pd.Series) -> pd.Series:
    """The cells that hold something, as text. A code of 10.0 is "10", and `NA` stays, as it may be North America."""
    cells = column.convert_dtypes().astype("string").str.strip().dropna()
    return cells[~cells.map(is_missing).astype(bool) | (cells == "NA")]


def ticker_column(table: pd.DataFrame, stocks: pd.Index) -> tuple[str, np.ndarray]:
    """The column that names most of `stocks`, and the position among them of each row's ticker, or -1.

    Tickers match as they are spelt, or else whatever their letter case and leading zeros.
    """
    exact = {str(stock): position for position, stock in enumerate(stocks)}
    loose = {_loose(stock): position for stock, position in exact.items()}

    def positions(column: pd.Series) -> np.ndarray:
        codes, tickers = pd.factorize(column)
        matched = [exact.get(str(ticker), loose.get(_loose(str(ticker)), -1)) for ticker in tickers]
        return np.array([*matched, -1])[codes]

    by_column = {name: positions(column) for name, column in table.items()}
    best = max(
        by_column, key=lambda name: (len(set(by_column[name]) - {-1}), names.plain(name) in names.STOCK), default=None
    )
    if best is None or not (by_column[best] >= 0).any():
        column = find_column(table, names.STOCK) or best
        given = [str(ticker) for ticker in table[column].unique()] if column else []
        raise StiefelError(
            f"none of its tickers ({names.listing(given, 3)}) is among the data's ({names.listing(list(exact), 3)})"
        )
    return best, by_column[best]


def _loose(ticker: str) -> str:
    return ticker.strip().casefold().lstrip("0")
