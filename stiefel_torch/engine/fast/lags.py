"""The design for lagged returns. A filter's scores are a convolution, so no (periods, lags, stocks) tensor is built."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fft import irfft, rfft

from stiefel_torch.engine.device import working_set
from stiefel_torch.engine.fast.cosine import InnerProducts
from stiefel_torch.maths.cross_section import inner, reciprocal

_DATES = -2  # the axis along which every FFT here runs


class _Block(NamedTuple):
    """A few stocks, enough to fill the processor's cache."""

    spectrum: Tensor  # of the returns: (frequencies, stocks)
    targets: Tensor  # (outputs, periods, stocks)
    mask: Tensor | None


class LagDesign:
    """Returns that are transformed once, so that a loss and its gradient cost two real FFTs per stock and output.

    Args:
        returns: (dates, stocks), with no NaN.
        targets: (outputs, periods, stocks), for the last of those dates. The dates before them give the depth.
        mask: Which targets count; None for all. A target must be zero outside it.
    """

    def __init__(self, returns: Tensor, targets: Tensor, mask: Tensor | None = None) -> None:
        outputs, self.periods, stocks = targets.shape
        self.depth = len(returns) - self.periods
        past = returns[:-1]  # the last date is nobody's lag
        self.length = fft_length(len(past))

        self.blocks = []
        squares = []
        width = max(4, working_set(returns.device) // (outputs * self.length))
        for first in range(0, stocks, width):
            columns = slice(first, first + width)
            squares.append(inner(past[:, columns], past[:, columns]))
            counted = None if mask is None else _stock_by_stock(mask[..., columns].to(returns.dtype))
            self.blocks.append(_Block(self._rfft(past[:, columns]), _stock_by_stock(targets[..., columns]), counted))
        # Each period's <S, S> for a random filter.
        self._typical_squares = _total(squares).unfold(0, self.depth, 1).mean(-1)

    def inner_products(self, weights: Tensor) -> InnerProducts:
        scores, overlaps, squares = [], [], []
        for block, block_scores in zip(self.blocks, self._convolve(weights), strict=True):
            if block.mask is not None:
                block_scores *= block.mask
            overlaps.append(inner(block_scores, block.targets))
            squares.append(inner(block_scores, block_scores))
            scores.append(block_scores)

        def backward(p: Tensor, q: Tensor) -> Tensor:
            p, q = p.unsqueeze(-1), q.unsqueeze(-1)
            # The gradient in the scores is p·y + q·S. It is made in their place.
            return self._correlate(
                block_scores.mul_(q).addcmul_(block.targets, p)
                for block, block_scores in zip(self.blocks, scores, strict=True)
            )

        return InnerProducts(_total(overlaps), _total(squares), backward)

    def by_period(self, values: Tensor) -> Tensor:
        return values

    def correlation(self) -> Tensor:
        scale = reciprocal(self._typical_squares.sqrt()).unsqueeze(-1)
        return self._correlate(block.targets * scale for block in self.blocks)

    def scores(self, weights: Tensor) -> Tensor:
        """(models, outputs, periods, stocks), with derivatives of any order."""
        widths = [block.spectrum.shape[-1] for block in self.blocks]

        def convolve(filters: Tensor) -> Tensor:
            return torch.cat(list(self._convolve(filters)), -1)

        def correlate(series: Tensor) -> Tensor:
            return self._correlate(series.split(widths, -1))

        return _LinearMap.apply(weights, convolve, correlate)

    def _convolve(self, weights: Tensor) -> Iterator[Tensor]:
        """Each block's scores (models, outputs, periods, stocks). The first period is the first with all its lags."""
        response = rfft(weights, self.length).unsqueeze(-1)
        for block in self.blocks:
            yield irfft(block.spectrum * response, self.length, dim=_DATES).narrow(_DATES, self.depth - 1, self.periods)

    def _correlate(self, series: Iterable[Tensor]) -> Tensor:
        """The transpose of `_convolve`: for each lag, the inner product of the lagged returns with `series`."""
        spectra = [
            self._rfft(part).conj_physical_().mul_(block.spectrum).sum(-1)
            for block, part in zip(self.blocks, series, strict=True)
        ]
        oldest_lag_first = irfft(_total(spectra), self.length)[..., : self.depth]
        return oldest_lag_first.flip(-1)

    def _rfft(self, values: Tensor) -> Tensor:
        """Down the dates. The transposes make torch pad and store the result stock by stock."""
        return rfft(values.mT, self.length).mT


def _total(by_block: list[Tensor]) -> Tensor:
    return sum(by_block[1:], by_block[0])


def _stock_by_stock(values: Tensor) -> Tensor:
    """The same values, with each stock's dates together in memory, as an FFT returns them."""
    return values.mT.contiguous().mT


class _LinearMap(torch.autograd.Function):
    """A linear function and its transpose. Each is the other's backward pass, so derivatives of any order are right."""

    @staticmethod
    def forward(context: Any, values: Tensor, function: Callable, transpose: Callable) -> Tensor:
        context.functions = transpose, function
        return function(values)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        return _LinearMap.apply(outer, *context.functions), None, None


def fft_length(at_least: int) -> int:
    """The shortest fast length: a small odd number times a power of two."""

    def shortest(odd: int) -> int:
        return odd * 2 ** max(1, math.ceil(math.log2(at_least / odd)))

    return min(map(shortest, (1, 3, 5, 15, 25)))
