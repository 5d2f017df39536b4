"""What a prediction made or lost on a stock that then stopped trading for a while.

Such a stock has no target in its first missing row, so a score never sees the news that halted it. The move is known
once it trades again, and the factor return counts it against the last prediction that could be acted on.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.market.gaps import find_gaps
from stiefel_torch.inputs.returns import LARGEST_RISE

_MOVES_ACROSS_A_GAP = (Doubt.GAP, Doubt.SPLIT, Doubt.LIMIT)  # a large one is marked for its size instead


@dataclass(frozen=True)
class Halts:
    """The cells whose target runs into a gap, their moves less their period's mean, and the cells that are scored."""

    period: np.ndarray
    stock: np.ndarray
    move: np.ndarray
    scored: np.ndarray

    def factor_return(self, predicted: np.ndarray) -> np.ndarray:
        """These cells' part of each period's factor return, which is the mean of z y for standardised predictions z."""
        mean, count = _mean(predicted, self.scored)
        spread = np.sqrt(_mean((predicted - mean[:, None]) ** 2, self.scored)[0])
        scale = np.where(spread > 0, spread * count, np.inf)
        parts = (predicted[self.period, self.stock] - mean[self.period]) / scale[self.period] * self.move
        return np.bincount(self.period, np.nan_to_num(parts), len(predicted))


def find_halts(
    returns: np.ndarray, doubts: np.ndarray | None, ahead: Callable[[Tensor], Tensor], allowed: np.ndarray
) -> Halts | None:
    """`ahead` turns returns (stocks, rows) into targets, and `allowed` (periods, stocks) says who may be scored."""
    if doubts is None:
        return None
    gaps = find_gaps(~np.isnan(returns))
    is_halt = np.isin(doubts[gaps.after, gaps.stock], _MOVES_ACROSS_A_GAP)
    if not is_halt.any():
        return None
    stock, first, resumed = gaps.stock[is_halt], gaps.before[is_halt] + 1, gaps.after[is_halt]
    booked, starts = np.nan_to_num(returns), np.zeros(returns.shape, np.float32)
    booked[first, stock], booked[resumed, stock], starts[first, stock] = returns[resumed, stock], 0, 1

    def targets(values: np.ndarray) -> np.ndarray:
        return ahead(torch.tensor(values.T)).numpy().T

    moves, scored = np.minimum(targets(booked), LARGEST_RISE), allowed & ~np.isnan(targets(returns))
    period, stock = np.nonzero(allowed & (targets(starts) > 0))
    return Halts(period, stock, moves[period, stock] - _mean(moves, scored)[0][period], scored)


def _mean(values: np.ndarray, scored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each period's mean of the scored values that are not NaN, and their number."""
    known = scored & ~np.isnan(values)
    count = known.sum(1)
    return np.where(known, values, 0).sum(1) / count.clip(1), count
