"""Sums and extremes over trailing windows, for tensors with dates down."""

from collections.abc import Callable

import torch
from torch import Tensor

QUARTER, YEAR = 64, 250  # in trading days; a window whose length is a power of two is the cheapest


class Trailing:
    """`combine` over the last rows of `values`, the current one included. The first rows have shorter windows.

    A window is put together from two shorter ones, so each doubling costs one pass. Unlike a running sum, the result
    does not depend on any row outside the window, even through rounding.

    Example:
        >>> Trailing(torch.arange(4.0)).over(2)
        tensor([0., 1., 3., 5.])
    """

    def __init__(self, values: Tensor, combine: Callable[..., Tensor] = torch.add) -> None:
        self._known, self._combine = {1: values}, combine

    def over(self, window: int) -> Tensor:
        """The result for `window` rows. It is kept for later calls, so nothing may write to it."""
        if window not in self._known:
            recent = 1 << ((window - 1).bit_length() - 1)
            newer, older = self.over(recent), self.over(window - recent)
            result = self._known[window] = torch.empty_like(newer)
            result[:recent] = newer[:recent]
            self._combine(newer[recent:], older[:-recent], out=result[recent:])
        return self._known[window]


def finite(values: Tensor) -> Tensor:
    """`values`, changed in place to zero wherever they are missing or infinite."""
    return values.nan_to_num_(0.0, 0.0, 0.0)
