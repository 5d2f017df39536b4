"""From a file to a panel of returns."""

from pathlib import Path
from typing import Any

import pandas as pd

from stiefel_torch.config.data import DataSettings
from stiefel_torch.data.panel import Panel, panel_from_returns


def read_panel(path: str | Path, settings: DataSettings) -> Panel:
    """Read the challenge's CSV, or wide Parquet prices."""
    path = Path(path)
    if path.suffix == ".parquet":
        prices = pd.read_parquet(path).astype(float).dropna(how="all")
        prices = prices.where(prices > 0)
        returns = (prices / prices.shift() - 1).iloc[1:]
        return panel_from_returns(returns.where((returns > -0.45) & (returns < 0.8)), path.name, "wide")
    returns = pd.read_csv(path, index_col=0).T
    return panel_from_returns(returns.set_axis(returns.index.astype(int)), path.name, "challenge")


def read_returns(path: str | Path, **settings: Any) -> pd.DataFrame:
    """Returns with dates down and stocks across. The keywords are the `data` settings."""
    return read_panel(path, DataSettings.parse(settings)).returns
