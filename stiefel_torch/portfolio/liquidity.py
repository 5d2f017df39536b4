"""How much each stock trades, and how far it moves, by the month up to each row. Arrays are (rows, stocks)."""

import bottleneck
import numpy as np

from stiefel_torch.data.panel import Panel

_MONTH = 21  # rows
_FEWEST_RETURNS = 5
_LARGEST_MOVE = 0.25  # a larger one is more often a wrong price than a sign of how costly the stock is to trade


def usual_value(panel: Panel) -> np.ndarray:
    """The mean of close x volume, over the periods in which the stock traded."""
    value = panel.fields["close"].to_numpy(float) * panel.fields["volume"].to_numpy()
    return _filled(bottleneck.move_mean(np.where(value > 0, value, np.nan), min(_MONTH, len(value)), 1, axis=0))


def usual_move(panel: Panel) -> np.ndarray:
    """The standard deviation of the returns."""
    returns = panel.returns.to_numpy().clip(-_LARGEST_MOVE, _LARGEST_MOVE)
    window = min(_MONTH, len(returns))
    return _filled(bottleneck.move_std(returns, window, min(_FEWEST_RETURNS, window), axis=0, ddof=1))


def _filled(values: np.ndarray) -> np.ndarray:
    """A stock that is halted keeps its last value, and one that has had none gets that of the median stock."""
    values = bottleneck.push(values, axis=0).astype(np.float32, order="C")
    return np.where(np.isnan(values), bottleneck.nanmedian(values, axis=1)[:, None], values)
