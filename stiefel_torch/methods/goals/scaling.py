"""Returns (dates, stocks; NaN for missing) in units that no one stock, day or bad tick can dominate."""

from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.maths.cross_section import count, has_gaps, length, reciprocal

_OUTLIER = 4.0  # standard deviations; a larger move adds no more to an estimate of volatility
_MOST_VOLATILE = 2.0  # times the median stock, where volatility serves as a weight
_MEDIAN_MOVE = 0.6745  # of a standard normal variable


class Scaled(NamedTuple):
    """Returns over their stock's volatility and their day's dispersion.

    Attributes:
        values: (dates, stocks), and zero where a return is missing.
        volatility: (stocks,): capped, with a mean of one.
        dispersion: (dates, 1): about one.
        missing: None if nothing is.
    """

    values: Tensor
    volatility: Tensor
    dispersion: Tensor
    missing: Tensor | None

    def with_gaps(self, values: Tensor) -> Tensor:
        """Put NaN back into `values`, in place."""
        return values if self.missing is None else values.masked_fill_(self.missing, torch.nan)


def standardise(returns: Tensor) -> Scaled:
    """Divide by each stock's volatility, and then by each day's dispersion."""
    missing = returns.isnan() if has_gaps(returns) else None
    values = returns.nan_to_num()

    # The median move gives a rough volatility, in whose units outliers can be capped for a finer one.
    rough = _median_move(values) / _MEDIAN_MOVE
    values *= reciprocal(rough)
    fine = _capped_size(values.T, None if missing is None else missing.T)[:, 0]
    values *= reciprocal(fine)
    dispersion = _capped_size(values, missing)
    values *= reciprocal(dispersion)

    volatility = rough * fine
    if volatility.any():
        volatility = volatility.clamp_max(_MOST_VOLATILE * volatility[volatility > 0].median())
    return Scaled(values, volatility * reciprocal(volatility.mean()), dispersion, missing)


def soft_clip(values: Tensor, limit: float | str) -> Tensor:
    """z / √(1 + (z / limit)²), in a new tensor; a copy if the limit is "off"."""
    if isinstance(limit, str):
        return values.clone()
    ratio = (values / limit).clamp_(-1e6, 1e6)  # so that its square cannot overflow
    return ratio.square().add_(1).rsqrt_().mul_(ratio).mul_(limit)


def _median_move(values: Tensor) -> Tensor:
    """Each stock's median absolute return, over the days on which it moved."""
    sizes = values.abs().masked_fill_(values == 0, torch.nan)
    return sizes.nanmedian(0).values.nan_to_num_()


def _capped_size(values: Tensor, missing: Tensor | None) -> Tensor:
    """The root mean square along the last axis, which is kept, of the values that are present. Outliers are capped."""
    present = values.shape[-1] - (0 if missing is None else count(missing).to(values.dtype))
    return (length(values.clamp(-_OUTLIER, _OUTLIER)) / present**0.5).nan_to_num_()
