"""Large doubtful moves are left out of a fit. This puts back the risk of them, where it offsets what would be learnt.

If recent losers sometimes crash, and otherwise drift up to make up for it, the other days alone teach that losers win.
A crash cannot simply stay in: a cosine would shrink it with its day, and it may be an unadjusted split.
"""

import torch
from torch import Tensor

from stiefel_torch.maths.cross_section import reciprocal
from stiefel_torch.maths.lags import apply_filter, lagged_products

_STANDARD_ERRORS = 2.0  # moves that fall at random pass this in one fit of forty
_LARGEST_MOVE = 1.0  # no fall is larger, and so no wrong price counts for more than a bankruptcy
_LARGEST_INPUT = 0.3  # where moves begin to be doubted


def with_crash_risk(returns: Tensor, as_read: Tensor, large: Tensor, eligible: Tensor, depth: int) -> Tensor:
    """`returns` (dates, stocks), which lack the `large` moves of `as_read`, less the signal that those moves offset.

    The signal is a rough forecast of `returns` from their own past. If the large moves go against it significantly,
    the share of its gains that they cancel is taken out, up to the whole. Only `eligible` cells count.
    """
    period, stock = (large & eligible)[depth:].nonzero().unbind(1)
    if len(period) <= _STANDARD_ERRORS**2:  # too few to be significant
        return returns
    inputs = returns.nan_to_num().clamp_(-_LARGEST_INPUT, _LARGEST_INPUT)
    targets = inputs[depth:] * (eligible[depth:] & ~returns[depth:].isnan())
    signal = apply_filter(inputs, _rough_filter(inputs, targets))[:-1]

    gains_on_large_moves = signal[period, stock] * as_read[period + depth, stock].clamp(-_LARGEST_MOVE, _LARGEST_MOVE)
    if not gains_on_large_moves.sum() < -_STANDARD_ERRORS * gains_on_large_moves.norm():
        return returns
    gains_on_other_days = (signal * targets).sum()
    share = (-gains_on_large_moves.sum() / gains_on_other_days).clamp(0, 1)
    adjusted = returns.clone()
    adjusted[depth:] -= share * signal
    return adjusted


def _rough_filter(inputs: Tensor, targets: Tensor) -> Tensor:
    """Each lag's regression coefficient, averaged over bands of half an octave: 1, 2, 3, 4 and 5, 6 and 7, 8 to 11."""
    coefficients = lagged_products(inputs, targets).sum(0) * reciprocal(targets.square().sum())
    lags = torch.arange(1, len(coefficients) + 1, device=inputs.device)
    band = (2 * lags.log2()).floor()
    same_band = (band[:, None] == band).to(inputs.dtype)
    return same_band @ coefficients / same_band.sum(1)
