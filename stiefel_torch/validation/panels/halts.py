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
from stiefel_torch.inputs.panel import LARGEST_RISE
from stiefel_torch.maths.cross_section import count, mean, reciprocal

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
        known = self.scored & ~np.isnan(predicted)
        deviations = predicted - mean(predicted, known)
        scale = reciprocal(np.sqrt(mean(deviations**2, known)) * count(known))[:, 0]
        parts = deviations[self.period, self.stock] * scale[self.period] * self.move
        return np.bincount(self.period, np.nan_to_num(parts), len(predicted))


def find_halts(
    returns: np.ndarray, doubts: np.ndarray | None, targets_of: Callable[[Tensor], Tensor], allowed: np.ndarray
) -> Halts | None:
    """`targets_of` turns returns (rows, stocks) into targets, and `allowed` says which of those may be scored."""
    if doubts is None:
        return None
    gaps = find_gaps(~np.isnan(returns))
    is_halt = np.isin(doubts[gaps.after, gaps.stock], _MOVES_ACROSS_A_GAP)
    if not is_halt.any():
        return None
    stock, first, resumed = gaps.stock[is_halt], gaps.before[is_halt] + 1, gaps.after[is_halt]
    # Each move is booked on the first missing row, where the prediction that was acted on meets it.
    booked, starts = np.nan_to_num(returns), np.zeros(returns.shape, np.float32)
    booked[first, stock] = returns[resumed, stock]
    booked[resumed, stock] = 0
    starts[first, stock] = 1

    def targets(values: np.ndarray) -> np.ndarray:
        return targets_of(torch.tensor(values)).numpy()

    moves = np.minimum(targets(booked), LARGEST_RISE)
    scored = allowed & ~np.isnan(targets(returns))
    period, stock = np.nonzero(allowed & (targets(starts) > 0))
    return Halts(period, stock, moves[period, stock] - mean(moves, scored)[period, 0], scored)
