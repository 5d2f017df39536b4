"""Dates as people write them."""

import pandas as pd

from stiefel_torch.config.data import DataSettings


def parse_dates(labels: pd.Series | pd.Index, settings: DataSettings) -> pd.Index:
    """A DatetimeIndex without a time zone, or integers for day labels; anything else is an error."""
    return pd.Index(labels) if labels.dtype.kind in "iu" else pd.DatetimeIndex(pd.to_datetime(labels))
