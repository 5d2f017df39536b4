"""Files to tables."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from stiefel_torch.config.data import DataSettings


def read_table(path: str | Path, settings: DataSettings, *, text_columns: Collection[str] = ()) -> pd.DataFrame:
    """One table with a plain row index. Columns are numbers where that is safe, else text."""
    if Path(path).suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, converters=dict.fromkeys(text_columns, str))
