"""The design for lagged returns. A prediction is a convolution, so no (days, stocks, lags) tensor is ever built."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.engine.blocks import inverse_root
from stiefel_torch.engine.design import InnerProducts, indicator, of_models
from stiefel_torch.engine.device import working_set


class _Block(NamedTuple):
    """Some stocks. Columns follow the circular convolution: column j predicts day j + 1."""

    spectrum: Tensor  # (batch, 1, stocks, length / 2 + 1)
    targets: Tensor  # (batch, heads, stocks, length), zero on days that are not predicted
    mask: Tensor | None


@dataclass(frozen=True)
class LagDesign:
    """Panels transformed once, so that a loss and its gradient cost two real FFTs for each stock and head."""

    blocks: list[_Block]
    typical_squares: Tensor  # (batch, 1, length): the <S, S> of a random unit filter
    depth: int
    margins: tuple[int, int]  # the columns before and after the days that are predicted

    @classmethod
    def build(cls, inputs: Tensor, targets: Tensor, mask: Tensor | None = None, sharing: int = 1) -> Self:
        """`inputs` is (batch, stocks, days); `targets` and `mask` are (batch, heads, stocks, days - depth).

        No value may be NaN. A false `mask` leaves a stock out of that day, and its target must be zero.
        `sharing` is the number of models that will use a batch of one.
        """
        batch, heads, stocks, predicted = targets.shape
        days = inputs.shape[-1]
        depth, length = days - predicted, fft_length(days - 1)
        margins = (depth - 1, length - days + 1)
        step = max(4, working_set(inputs.device) // (sharing * batch * heads * length))
        blocks, squares = [], inputs.new_zeros(batch, 1, length)
        for start in range(0, stocks, step):
            rows = slice(start, start + step)
            past = pad(inputs[:, None, rows, :-1], (0, margins[1]))
            squares += (past * past).sum(2)
            scored = None if mask is None else pad(mask[:, :, rows], margins).to(inputs.dtype)
            blocks.append(_Block(torch.fft.rfft(past), pad(targets[:, :, rows], margins), scored))
        return cls(blocks, pad(squares, (depth - 1, 0)).unfold(-1, depth, 1).mean(-1), depth, margins)

    @property
    def length(self) -> int:
        """The length of the FFTs."""
        return self.typical_squares.shape[-1]

    @property
    def periods(self) -> int:
        return self.length - sum(self.margins)

    def inner_products(self, weights: Tensor) -> InnerProducts:
        predictions = []
        overlap, squares = weights.new_zeros(2, *weights.shape[:2], self.length)
        for block, predicted in zip(self.blocks, self._convolve(weights), strict=True):
            if block.mask is not None:
                predicted *= block.mask
            overlap += (predicted * block.targets).sum(2)
            squares += (predicted * predicted).sum(2)
            predictions.append(predicted)

        def backward(p: Tensor, q: Tensor) -> Tensor:
            p, q = p.unsqueeze(2), q.unsqueeze(2)
            pairs = zip(self.blocks, predictions, strict=True)
            return self._correlate(predicted.mul_(q).addcmul_(block.targets, p) for block, predicted in pairs)

        return InnerProducts(overlap, squares, backward)

    def predictions(self, weights: Tensor) -> Tensor:
        days = slice(self.margins[0], self.length - self.margins[1])
        stocks = [block.spectrum.shape[2] for block in self.blocks]

        def convolve(filters: Tensor) -> Tensor:
            return torch.cat([each[0, :, :, days] for each in self._convolve(filters[None])], 1).mT

        def correlate(series: Tensor) -> Tensor:
            return self._correlate(pad(each[None], self.margins) for each in series.mT.split(stocks, 1))[0]

        return _LinearMap.apply(weights, convolve, correlate)

    def counted(self, periods: Tensor) -> Tensor:
        return pad(indicator(periods, self.periods), self.margins).to(self.typical_squares)

    def correlation(self) -> Tensor:
        scale = inverse_root(self.typical_squares).unsqueeze(2)
        return self._correlate(block.targets * scale for block in self.blocks)

    def select(self, models: Tensor) -> "LagDesign":
        blocks = [
            _Block(
                of_models(spectrum, models),
                of_models(targets, models),
                None if mask is None else of_models(mask, models),
            )
            for spectrum, targets, mask in self.blocks
        ]
        return replace(self, blocks=blocks, typical_squares=of_models(self.typical_squares, models))

    def _convolve(self, weights: Tensor) -> Iterator[Tensor]:
        """Each block's predictions: (batch, heads, stocks, length)."""
        response = torch.fft.rfft(weights, self.length).unsqueeze(2)
        return (torch.fft.irfft(block.spectrum * response, self.length) for block in self.blocks)

    def _correlate(self, series: Iterable[Tensor]) -> Tensor:
        """The transpose of `_convolve`: for each lag, the inner product of the lagged inputs with `series`."""
        # rfft(series) · conj(inputs) is taken as conj(conj(rfft(series)) · inputs), which needs no copy of the inputs.
        spectra = [
            torch.fft.rfft(own).conj_physical_().mul_(block.spectrum).sum(2)
            for block, own in zip(self.blocks, series, strict=True)
        ]
        return torch.fft.irfft(sum(spectra[1:], spectra[0]).conj_physical_(), self.length)[..., : self.depth]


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
    """The shortest fast length: a small odd number times a power of two. Wrapped columns are never read."""

    def shortest(odd: int) -> int:
        return odd * 2 ** max(1, math.ceil(math.log2(at_least / odd)))

    return min(map(shortest, (1, 3, 5, 15, 25)))
