"""The challenge's benchmark: uniform A, least-squares beta, and the best of many by the training metric."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from stiefel_torch.engine.canonical import CanonicalForm
from stiefel_torch.engine.fast.cosine import inverse_length
from stiefel_torch.engine.fast.lags import fft_length
from stiefel_torch.inputs.panel import PanelInputs
from stiefel_torch.maths.cross_section import reciprocal
from stiefel_torch.methods.base import Checkpoint
from stiefel_torch.methods.baselines.classic import FilterBaseline
from stiefel_torch.methods.baselines.regression import LagRegression, lag_regression

_DRAWS = 1000  # drawn and scored at a time, which bounds memory


class RandomSearch(FilterBaseline):
    """After `fit`, `draw_scores` has every draw's mean cosine on the training data."""

    def fit(self, data: PanelInputs) -> Self:
        regression = lag_regression(data, self.settings)
        self.draw_scores = np.empty(0)
        for draws in self.draws():
            scores = _mean_cosines(regression, draws.to(regression.cross.device)).cpu().numpy()
            if not len(self.draw_scores) or scores.max() > self.draw_scores.max():
                self.factors = _fitted(regression, draws[int(scores.argmax())])
            self.draw_scores = np.append(self.draw_scores, scores)
            self.training = {"draws": len(self.draw_scores), "winner": int(self.draw_scores.argmax())}
            if self.on_checkpoint:
                self.on_checkpoint(Checkpoint(len(self.draw_scores), self, {}))
        return self

    def for_refit(self) -> Self:
        search = super().for_refit()
        search._first_chunk = self._first_chunk
        return search

    def draws(self) -> Iterator[Tensor]:
        """Gaussian matrices in chunks (draws, depth, factors), from the organisers' generator and in their order."""
        first_chunk, state = self._first_chunk
        yield first_chunk
        generator = np.random.RandomState()
        generator.set_state(state)
        for drawn in range(_DRAWS, self.settings.baseline.draws, _DRAWS):
            yield self._chunk(generator, drawn)

    @cached_property
    def _first_chunk(self) -> tuple[Tensor, Any]:
        """With the generator's state after it. Every refit starts with these draws, and by default needs no more."""
        generator = np.random.RandomState(self.settings.seed)
        return self._chunk(generator, 0), generator.get_state()

    def _chunk(self, generator: np.random.RandomState, drawn: int) -> Tensor:
        settings = self.settings
        matrices = generator.randn(min(_DRAWS, settings.baseline.draws - drawn), settings.depth, settings.factors)
        return torch.from_numpy(matrices).mT.contiguous().mT  # stored by column, all meet XᵀX in one multiplication


def _fitted(regression: LagRegression, draw: Tensor) -> CanonicalForm:
    """A fitted filter depends only on its draw's span, so only a winner is orthonormalised."""
    q, r = torch.linalg.qr(draw.to(regression.cross.device))
    a = q * r.diagonal().sign()  # as Gram-Schmidt leaves it
    beta = regression.least_squares(a)[:, None]
    return CanonicalForm(a.cpu(), beta.cpu(), determined=torch.zeros(a.shape[1], dtype=torch.bool))


def _mean_cosines(regression: LagRegression, draws: Tensor) -> Tensor:
    """The mean cosine of each draw's least-squares filter."""
    filters = (regression.least_squares(draws).unsqueeze(1) @ draws.mT).squeeze(1)
    filters = normalize(filters, eps=1e-300).float()
    target_lengths = regression.target_squares.sqrt()
    overlaps = filters @ (regression.daily_cross * reciprocal(target_lengths)[:, None]).float().T
    cosines = overlaps * inverse_length(_squared_lengths(regression, filters))
    return cosines.sum(1) / (target_lengths > 0).sum().clamp_min(1)


def _squared_lengths(regression: LagRegression, filters: Tensor) -> Tensor:
    """|S_t|² for each filter and period, at a cost that does not grow with the number of stocks.

    |S_t|² = Σ_d Σ_k w_k w_(k+d) <R_(t-1-k), R_(t-1-k-d)>, where each distance d > 0 counts twice. The inner products
    are `day_products`, and the sum over k is a convolution over days, done by FFT in overlapping blocks of days.
    With W the filter's spectrum, a block's spectrum at the frequency f is Σ_g kernel(f, g) · W(g) · W(f - g).
    """
    depth, periods = regression.depth, len(regression.daily_cross)
    length = fft_length(2 * depth)
    stride, half = length - depth + 1, length // 2

    products = pad(regression.day_products.T.float(), (0, -periods % stride))  # (distance, day)
    products[1:] *= 2
    by_block = torch.fft.rfft(products.unfold(1, length, stride))  # (distance, block, f)
    kernel = torch.fft.ifft(by_block.permute(2, 1, 0), length)  # (f, block, g)

    forwards = torch.fft.fft(filters, length).T.repeat(2, 1)  # row g is W(g), twice round the circle
    backwards = forwards.flip(0).roll(1, 0)  # row g is W(-g)
    spectra = []
    for f in range(half + 1):
        # g and f - g give the same product, so half of the circle is enough. An even f pairs both ends with themselves.
        first, size = (f + 1) // 2, half + 1 - f % 2
        g = torch.arange(first, first + size, device=filters.device)
        folded = kernel[f][:, g % length] + kernel[f][:, (f - g) % length]
        if f % 2 == 0:
            folded[:, ::half] /= 2
        pairs = forwards[first:][:size] * backwards[(first - f) % length :][:size]
        spectra.append(folded @ pairs)

    blocks = torch.fft.irfft(torch.stack(spectra), length, dim=0)[depth - 1 :]  # (day, block, filter)
    squares = blocks.transpose(0, 1).flatten(0, 1)[:periods].contiguous()
    for unscored_periods, lags in regression.unscored(torch.float32):
        unscored_scores = lags @ filters[:, : lags.shape[1]].T
        squares.index_add_(0, unscored_periods, unscored_scores.square_(), alpha=-1)
    return squares.T
