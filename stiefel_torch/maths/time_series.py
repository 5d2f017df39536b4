"""Arithmetic down the dates of each stock. Dates are the first axis, and NaN is a missing return."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.maths.cross_section import Values, library, mean

_BETA_PRIOR_DAYS = 20  # a beta starts at one, with the weight of this many days


def pad_dates(values: Tensor, before: int) -> Tensor:
    """`values` (..., dates, stocks) after `before` dates of zeros. Each stock's history lies together in memory."""
    return pad(values.mT, (before, 0)).mT


def trailing_sum(values: Values, window: int) -> Values:
    """The sum of each row and the `window` - 1 before it. The first rows have shorter windows."""
    running: Any = values.swapaxes(0, -1).cumsum(-1, dtype=values.dtype).swapaxes(0, -1)
    sums = library(values).empty_like(running)
    sums[:window] = running[:window]
    library(values).subtract(running[window:], running[:-window], out=sums[window:])
    return sums


def forward_sum(returns: Tensor, horizon: int, delay: int = 0) -> Tensor:
    """For each date, the sum of `horizon` returns from `delay` dates on; NaN where one is missing or past the end."""
    if horizon == 1 and not delay:
        return returns
    later = pad(returns.T, (0, delay + horizon - 1), value=torch.nan)[:, delay:]
    return later.unfold(1, horizon, 1).sum(-1).T


def least_days(min_history: float, depth: int) -> int:
    """On how many of its last `depth` days a stock must have a return to be scored."""
    return max(1, math.ceil(min_history * depth - 1e-9))


def has_history(returns: Tensor, depth: int, min_history: float) -> Tensor:
    """Who has the share `min_history` of its last `depth` returns, from date `depth` to the date after the last."""
    missing = trailing_sum(returns.isnan().int(), depth)[depth - 1 :]
    return missing <= depth - least_days(min_history, depth)


def past_betas(returns: Tensor, window: int) -> Tensor:
    """Each stock's beta on the mean return, (dates + 1, stocks). Row t is fitted on the `window` rows before t."""

    def before_each_date(values: Tensor) -> Tensor:
        # A running total in float32 would lose the later windows' digits, since only the CPU adds it in float64.
        return trailing_sum(pad_dates(values.double(), 1), window).to(values.dtype)

    market = mean(returns)
    covariance = before_each_date(returns.nan_to_num() * market)
    variance = before_each_date(market.square() * ~returns.isnan())
    prior = before_each_date(market.square()) * (_BETA_PRIOR_DAYS / window)
    return ((covariance + prior) / (variance + prior)).nan_to_num(1.0, 1.0, 1.0)


class Trailing:
    """Sums or extremes of the last rows of `values`, for several windows. The first rows have shorter windows.

    A window is put together from two shorter ones, so each doubling costs one pass. Unlike `trailing_sum`, the result
    does not depend on any row outside the window, even through rounding.

    Example:
        >>> Trailing(torch.arange(4.0)).over(2)
        tensor([0., 1., 3., 5.])
    """

    def __init__(self, values: Tensor, combine: Callable[..., Tensor] = torch.add) -> None:
        self._by_window = {1: values}
        self._combine = combine

    def over(self, window: int) -> Tensor:
        """The result for `window` rows. It is kept for later calls, so nothing may write to it."""
        if window not in self._by_window:
            recent = 2 ** ((window - 1).bit_length() - 1)  # the largest power of two below the window
            newer, older = self.over(recent), self.over(window - recent)
            result = torch.empty_like(newer)
            result[:recent] = newer[:recent]
            self._combine(newer[recent:], older[:-recent], out=result[recent:])
            self._by_window[window] = result
        return self._by_window[window]
