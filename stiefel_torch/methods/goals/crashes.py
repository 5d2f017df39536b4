"""Large doubtful moves are left out of a fit. This puts back the risk of them, where it offsets what would be learnt.

If recent losers sometimes crash, and otherwise drift up to make up for it, the other days alone teach that losers win.
A crash cannot simply stay in: a cosine would shrink it with its day, and it may be an unadjusted split.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.engine.banded import apply_filter, daily_products
from stiefel_torch.engine.blocks import sum_of_squares
from stiefel_torch.methods.goals.scaling import reciprocal

_STANDARD_ERRORS = 2.0  # moves that fall at random pass this in one fit of forty
_LARGEST_MOVE = 1.0  # no fall is larger, and so no wrong price counts for more than a bankruptcy
_LARGEST_INPUT = 0.3  # where moves begin to be doubted


def with_crash_risk(returns: Tensor, as_read: Tensor, large: Tensor, eligible: Tensor, depth: int) -> Tensor:
    """`returns` (stocks, days), which lack the `large` moves of `as_read`, less the signal that those moves offset.

    The signal is a rough forecast of `returns` from their own past. If the moves' regression on it has a slope that is
    significantly below zero, that share of it is taken out, up to the whole. Only `eligible` cells count.
    """
    stock, day = (large & eligible)[:, depth:].nonzero().unbind(1)
    if len(day) <= _STANDARD_ERRORS**2:  # too few to be significant
        return returns
    inputs = returns.nan_to_num().clamp_(-_LARGEST_INPUT, _LARGEST_INPUT)
    counted = eligible[:, depth:] & ~returns[:, depth:].isnan()
    signal = apply_filter(inputs, _rough_filter(inputs, inputs[:, depth:] * counted))[:, :-1]
    offsets = signal[stock, day] * as_read[stock, day + depth].clamp(-_LARGEST_MOVE, _LARGEST_MOVE)
    if not offsets.sum() < -_STANDARD_ERRORS * offsets.norm():
        return returns
    # Beside the moves' covariance with the signal stands that of the other days.
    share = -offsets.sum() / (signal * inputs[:, depth:] * counted).sum()
    return returns - share.clamp(0, 1) * pad(signal, (depth, 0))


def _rough_filter(inputs: Tensor, targets: Tensor) -> Tensor:
    """Each lag's regression coefficient, averaged over bands of half an octave: 1, 2, 3, 4 and 5, 6 and 7, 8 to 11."""
    coefficients = daily_products(inputs, targets).sum(0) * reciprocal(sum_of_squares(targets, 0).sum())
    lags = torch.arange(1, len(coefficients) + 1, device=inputs.device)
    band = (2 * lags.log2()).floor()
    same_band = (band[:, None] == band).to(inputs.dtype)
    return same_band @ coefficients / same_band.sum(1)
