"""How much and how lately each stock has traded. Row t of each result is made from the rows before t."""

import numpy as np

from stiefel_torch.data.market.marks import unchanged
from stiefel_torch.data.panel import Panel

_SILENT_DAYS = 10  # two weeks: longer than any holiday
_SILENT_PERIODS = 3  # for weekly and slower data, in which a live price hardly ever repeats


def traded_value(panel: Panel) -> np.ndarray | None:
    """(dates + 1, stocks): the mean of close x volume over the last quarter of a year; None without volume.

    A period without trade counts as zero. Without closes, volume stands for value.
    """
    if "volume" not in panel.fields:
        return None
    volume = panel.fields["volume"].to_numpy()
    closes = panel.fields["close"].to_numpy() if "close" in panel.fields else 1
    window = max(1, round(panel.summary.periods_per_year / 4))
    total = np.zeros((len(volume) + 1, volume.shape[1]), order="F")
    np.multiply(volume, closes, out=total[1:], dtype=np.float64)
    np.cumsum(np.fmax(total, 0, out=total), axis=0, out=total)
    total[window:] = total[window:] - total[:-window]
    total /= np.clip(np.arange(len(total)), 1, window)[:, None]
    return total


def idle_periods(panel: Panel) -> np.ndarray:
    """(dates + 1, stocks): for how many rows on end a stock has had no return, or only a stale price.

    Zero means that it traded in the row before.
    """
    returns = panel.returns.to_numpy()
    idle = np.isnan(returns)
    if panel.doubts is not None:
        idle |= unchanged(returns) & (panel.doubts != 0)
    rows = np.arange(len(returns) + 1, dtype=np.int32)[:, None]
    last_trade = np.zeros((len(rows), returns.shape[1]), np.int32, order="F")
    np.multiply(rows[1:], ~idle, out=last_trade[1:])
    return rows - np.maximum.accumulate(last_trade)


def stopped(panel: Panel) -> np.ndarray:
    """(dates + 1, stocks): who has probably stopped trading."""
    return idle_periods(panel) >= periods_until_stopped(panel)


def periods_until_stopped(panel: Panel) -> int:
    """How long a stock is idle before it counts as stopped: 10 rows, or 3 of weekly or slower data."""
    return _SILENT_DAYS if panel.summary.periods_per_year > 60 else _SILENT_PERIODS
