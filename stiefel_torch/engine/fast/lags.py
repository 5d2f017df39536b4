"""The design for lagged returns. A filter's scores are a convolution, so no (periods, lags, stocks) tensor is built."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fft import irfft, rfft
from torch.nn.functional import pad

from stiefel_torch.engine.device import working_set
from stiefel_torch.engine.fast.cosine import InnerProducts
from stiefel_torch.maths.cross_section import inner, reciprocal
from stiefel_torch.maths.time_series import pad_dates

_DATES = -2  # the axis along which every FFT here runs


class _Block(NamedTuple):
    """A few stocks, enough to fill the processor's cache. Row j of their convolution predicts date j + 1."""

    spectrum: Tensor  # of the returns: (frequencies, stocks)
    targets: Tensor  # (outputs, FFT length, stocks), zero on the rows that are not predicted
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
        self.length = fft_length(len(returns) - 1)  # the last date is nobody's lag
        self._margins = (self.depth - 1, self.length - len(returns) + 1)  # the rows before and after those predicted
        self._predicted = slice(self.depth - 1, len(returns) - 1)

        self.blocks = []
        squares = returns.new_zeros(len(returns) - 1)
        width = max(4, working_set(returns.device) // (outputs * self.length))
        for first in range(0, stocks, width):
            columns = slice(first, first + width)
            past = returns[:-1, columns]
            squares += inner(past, past)
            spectrum = rfft(pad_dates(past, 0, self._margins[1]), dim=_DATES)
            counted = None if mask is None else pad_dates(mask[..., columns], *self._margins).to(returns.dtype)
            self.blocks.append(_Block(spectrum, pad_dates(targets[..., columns], *self._margins), counted))
        self._typical_squares = squares.unfold(0, self.depth, 1).mean(-1)  # each period's <S, S> for a random filter

    def inner_products(self, weights: Tensor) -> InnerProducts:
        scores = list[Tensor]()
        overlap, squares = weights.new_zeros(2, *weights.shape[:2], self.length)
        for block, block_scores in zip(self.blocks, self._convolve(weights), strict=True):
            if block.mask is not None:
                block_scores *= block.mask
            overlap += inner(block_scores, block.targets)
            squares += inner(block_scores, block_scores)
            scores.append(block_scores)

        def backward(p: Tensor, q: Tensor) -> Tensor:
            p, q = pad(p, self._margins).unsqueeze(-1), pad(q, self._margins).unsqueeze(-1)
            # The gradient in the scores is p·y + q·S. It is made in their place.
            return self._correlate(
                block_scores.mul_(q).addcmul_(block.targets, p)
                for block, block_scores in zip(self.blocks, scores, strict=True)
            )

        return InnerProducts(overlap[..., self._predicted], squares[..., self._predicted], backward)

    def by_period(self, values: Tensor) -> Tensor:
        return values

    def correlation(self) -> Tensor:
        scale = pad(reciprocal(self._typical_squares.sqrt()), self._margins).unsqueeze(-1)
        return self._correlate(block.targets * scale for block in self.blocks)

    def scores(self, weights: Tensor) -> Tensor:
        """(models, outputs, periods, stocks), with derivatives of any order."""
        widths = [block.spectrum.shape[-1] for block in self.blocks]

        def convolve(filters: Tensor) -> Tensor:
            return torch.cat([part[..., self._predicted, :] for part in self._convolve(filters)], -1)

        def correlate(series: Tensor) -> Tensor:
            return self._correlate(pad_dates(part, *self._margins) for part in series.split(widths, -1))

        return _LinearMap.apply(weights, convolve, correlate)

    def _convolve(self, weights: Tensor) -> Iterator[Tensor]:
        """Each block's scores: (models, outputs, FFT length, stocks)."""
        response = rfft(weights, self.length).unsqueeze(-1)
        return (irfft(block.spectrum * response, self.length, dim=_DATES) for block in self.blocks)

    def _correlate(self, series: Iterable[Tensor]) -> Tensor:
        """The transpose of `_convolve`: for each lag, the inner product of the lagged returns with `series`."""
        # rfft(series) · conj(returns) is taken as conj(conj(rfft(series)) · returns), which copies no returns.
        spectra = [
            rfft(part, dim=_DATES).conj_physical_().mul_(block.spectrum).sum(-1)
            for block, part in zip(self.blocks, series, strict=True)
        ]
        return irfft(sum(spectra[1:], spectra[0]).conj_physical_(), self.length)[..., : self.depth]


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
