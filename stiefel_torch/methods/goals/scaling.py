"""Returns (stocks, days; NaN for missing) in units that no one stock, day or bad tick can dominate."""

from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.engine.blocks import blocks, count, sum_of_squares, total
from stiefel_torch.engine.targets import has_gaps

_OUTLIER = 4.0  # standard deviations; a larger move adds no more to an estimate of volatility
_MOST_VOLATILE = 2.0  # times the median stock, where volatility serves as a weight
_MEDIAN_MOVE = 0.6745  # of a standard normal variable


class Scaled(NamedTuple):
    """Returns over their stock's volatility and their day's dispersion. `values` is zero where one is missing."""

    values: Tensor
    stock: Tensor  # (stocks, 1): capped volatilities, with a mean of one
    day: Tensor  # (days,): dispersions, about one
    missing: Tensor | None

    def with_gaps(self, values: Tensor) -> Tensor:
        """Put NaN back into `values`, in place."""
        return values if self.missing is None else values.masked_fill_(self.missing, torch.nan)


def standardise(returns: Tensor) -> Scaled:
    """Divide by each stock's volatility, and then by each day's dispersion."""
    missing = returns.isnan() if has_gaps(returns) else None
    values = returns.nan_to_num()
    rough = _typical_move(values) / _MEDIAN_MOVE
    fine = _capped_size(values.mul_(reciprocal(rough)), missing, dim=1)
    day = _capped_size(values.mul_(reciprocal(fine)), missing, dim=0)[0]
    stock = rough * fine
    if stock.any():
        stock = stock.clamp_max(_MOST_VOLATILE * stock[stock > 0].median())
    return Scaled(values.mul_(reciprocal(day)), stock * reciprocal(stock.mean()), day, missing)


def soft_clip(values: Tensor, limit: float | str) -> Tensor:
    """z / √(1 + (z / limit)²), in a new tensor; a copy if the limit is 'off'."""
    if isinstance(limit, str):
        return values.clone()
    clipped = values / limit
    for (ratio,) in blocks(clipped):
        ratio.mul_(ratio.clamp_(-1e6, 1e6).square().add_(1).rsqrt_()).mul_(limit)
    return clipped


def reciprocal(sizes: Tensor) -> Tensor:
    """1 / size, and zero where there is nothing to scale."""
    return sizes.reciprocal().nan_to_num_(posinf=0.0)


def lengths(values: Tensor, dim: int) -> Tensor:
    """Euclidean lengths along `dim`, which is kept."""
    return sum_of_squares(values, dim).sqrt_()


def _typical_move(values: Tensor) -> Tensor:
    """Each stock's median absolute return, over the days on which it moved."""
    medians = [own.abs().masked_fill_(own == 0, torch.nan).nanmedian(1, keepdim=True)[0] for (own,) in blocks(values)]
    return torch.cat(medians).nan_to_num_()


def _capped_size(values: Tensor, missing: Tensor | None, dim: int) -> Tensor:
    """The root mean square of the values that are present, with outliers capped."""
    power = total(lambda own: own.clamp(-_OUTLIER, _OUTLIER).square_(), values, dim=dim)
    present = values.shape[dim] - (0 if missing is None else count(missing, dim))
    return (power / present).nan_to_num_().sqrt_()
