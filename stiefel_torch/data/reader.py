"""From a file or a folder to a panel of returns."""

from pathlib import Path
from typing import Any

import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.files.formats import load_table, naming
from stiefel_torch.data.layouts.arrange import arrange
from stiefel_torch.data.layouts.folder import read_folder, ticker_of
from stiefel_torch.data.layouts.quotes import Reading
from stiefel_torch.data.market.build import build_panel
from stiefel_torch.data.panel import Panel


def read_returns(path: str | Path, **settings: Any) -> pd.DataFrame:
    """Simple returns as float64, with dates down and stocks across, and NaN where there is none.

    `path` is a CSV, Parquet or Excel file of prices or returns, or a folder with one file per ticker. The keywords
    are the `data` settings: where a message asks for `data.values`, pass `values=...`.
    """
    return read_panel(path, DataSettings.parse(settings)).returns


def read_panel(path: str | Path, settings: DataSettings) -> Panel:
    """The returns in `path`, with a summary of what was read and what was set aside."""
    path, reading = Path(path).expanduser(), Reading()
    with naming(path):
        is_folder = path.is_dir()
        if not is_folder:
            quotes = arrange(load_table(path, settings), ticker_of(path), reading, settings)
    if is_folder:
        quotes = read_folder(path, reading, settings)
    with naming(path):
        return build_panel(quotes, reading, settings, path.absolute().name, folder=path)
