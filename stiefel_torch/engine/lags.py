"""The design for lagged returns. A prediction is a convolution, so no (days, stocks, lags) tensor is ever built."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.engine.blocks import inverse_root
from stiefel_torch.engine.design import Moments, members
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
    lag_energy: Tensor  # (batch, 1, length): the energy that a random unit filter would have
    depth: int

    @classmethod
    def build(cls, inputs: Tensor, targets: Tensor, mask: Tensor | None = None, sharing: int = 1) -> Self:
        """`inputs` is (batch, stocks, days); `targets` and `mask` are (batch, heads, stocks, days - depth).

        No value may be NaN. A false `mask` leaves a stock out of that day's energy, and its target must be zero.
        `sharing` is the number of models that will use a batch of one.
        """
        batch, heads, stocks, predicted = targets.shape
        days = inputs.shape[-1]
        depth, length = days - predicted, fft_length(days - 1)
        margins = (depth - 1, length - days + 1)
        step = max(4, working_set(inputs.device) // (sharing * batch * heads * length))
        blocks, power = [], inputs.new_zeros(batch, 1, length)
        for start in range(0, stocks, step):
            rows = slice(start, start + step)
            past = pad(inputs[:, None, rows, :-1], (0, margins[1]))
            power += (past * past).sum(2)
            scored = None if mask is None else pad(mask[:, :, rows], margins).to(inputs.dtype)
            blocks.append(_Block(torch.fft.rfft(past), pad(targets[:, :, rows], margins), scored))
        lag_energy = pad(power, (depth - 1, 0)).unfold(-1, depth, 1).mean(-1)
        return cls(blocks, lag_energy, depth)

    def moments(self, weights: Tensor) -> Moments:
        length = self.lag_energy.shape[-1]
        response = torch.fft.rfft(weights, length).unsqueeze(2)
        predictions = []
        overlap, energy = weights.new_zeros(2, *weights.shape[:2], length)
        for block in self.blocks:
            predicted = torch.fft.irfft(block.spectrum * response, length)
            if block.mask is not None:
                predicted *= block.mask
            overlap += (predicted * block.targets).sum(2)
            energy += (predicted * predicted).sum(2)
            predictions.append(predicted)

        def pullback(p: Tensor, q: Tensor) -> Tensor:
            p, q = p.unsqueeze(2), q.unsqueeze(2)
            pairs = zip(self.blocks, predictions, strict=True)
            return self._lags([_correlate(block, own.mul_(q).addcmul_(block.targets, p)) for block, own in pairs])

        return Moments(overlap, energy, pullback)

    def correlation(self) -> Tensor:
        scale = inverse_root(self.lag_energy).unsqueeze(2)
        return self._lags([_correlate(block, block.targets * scale) for block in self.blocks])

    def select(self, models: Tensor) -> "LagDesign":
        blocks = [
            _Block(members(spectrum, models), members(targets, models), None if mask is None else members(mask, models))
            for spectrum, targets, mask in self.blocks
        ]
        return replace(self, blocks=blocks, lag_energy=members(self.lag_energy, models))

    def _lags(self, spectra: list[Tensor]) -> Tensor:
        total = sum(spectra[1:], spectra[0]).conj_physical_()
        return torch.fft.irfft(total, self.lag_energy.shape[-1])[..., : self.depth]


def _correlate(block: _Block, series: Tensor) -> Tensor:
    """The conjugate spectrum of the correlation between `series` and the block's inputs, summed over its stocks."""
    return torch.fft.rfft(series).conj_physical_().mul_(block.spectrum).sum(2)


def fft_length(at_least: int) -> int:
    """The shortest fast length: a power of two times a small odd number. Wrapped columns are never read."""
    return min(odd << max(1, (-(-at_least // odd) - 1).bit_length()) for odd in (1, 3, 5, 15, 25))
