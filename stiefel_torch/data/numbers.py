"""Numbers as people write them."""

import numpy as np
import pandas as pd

from stiefel_torch.config.data import DataSettings


def parse_numbers(table: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """`table` as float64 with NaN for missing; a cell that is neither is an error."""
    return table.apply(pd.to_numeric).astype(np.float64)
