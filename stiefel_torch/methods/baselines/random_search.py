"""The challenge's benchmark: uniform A, least-squares beta, and the best of many by the training metric."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.canonical import Factors
from stiefel_torch.engine.cosine import inverse_length
from stiefel_torch.engine.lags import fft_length
from stiefel_torch.methods.base import Checkpoint, Watcher
from stiefel_torch.methods.baselines.classic import FilterBaseline
from stiefel_torch.methods.baselines.statistics import LagStatistics, lag_statistics

_DRAWS = 1000  # drawn and scored at a time, which bounds memory


class RandomSearch(FilterBaseline):
    """After `fit`, `draw_scores` has every draw's mean cosine on the training data."""

    def fit(self, data: Panel, watch: Watcher | None = None) -> Self:
        settings, statistics = self.settings, lag_statistics(data, self.settings)
        self.draw_scores = np.empty(0)
        for spans in draws(settings.baseline.draws, settings.depth, settings.factors, settings.seed):
            scores = _scores(statistics, spans.to(statistics.cross.device)).cpu().numpy()
            if not len(self.draw_scores) or scores.max() > self.draw_scores.max():
                self.factors = _fitted(statistics, spans[int(scores.argmax())])
            self.draw_scores = np.append(self.draw_scores, scores)
            self.training = {"draws": len(self.draw_scores), "winner": int(self.draw_scores.argmax())}
            if watch is not None:
                watch(Checkpoint(len(self.draw_scores), self, {}))
        return self


def draws(count: int, depth: int, factors: int, seed: int) -> Iterator[Tensor]:
    """Gaussian matrices in chunks (draws, depth, factors), from the generator and in the order of the organisers."""
    first, state = _first_draws(min(count, _DRAWS), depth, factors, seed)
    yield first
    generator = np.random.RandomState()
    generator.set_state(state)
    for done in range(_DRAWS, count, _DRAWS):
        yield _by_column(generator.randn(min(_DRAWS, count - done), depth, factors))


@lru_cache(maxsize=1)  # every refit starts with the same draws, and by default needs no more
def _first_draws(count: int, depth: int, factors: int, seed: int) -> tuple[Tensor, Any]:
    generator = np.random.RandomState(seed)
    return _by_column(generator.randn(count, depth, factors)), generator.get_state()


def _by_column(matrices: np.ndarray) -> Tensor:
    """Stored by column, all the draws meet XᵀX in one multiplication."""
    return torch.from_numpy(matrices).mT.contiguous().mT


def _fitted(statistics: LagStatistics, span: Tensor) -> Factors:
    """A fitted filter depends only on its draw's span, so only a winner is orthonormalised."""
    q, r = torch.linalg.qr(span.to(statistics.cross.device))
    a = q * r.diagonal().sign()  # as Gram-Schmidt leaves it
    return Factors(a.cpu(), statistics.least_squares(a).cpu()[:, None], torch.zeros(a.shape[1], dtype=torch.bool))


def _scores(statistics: LagStatistics, spans: Tensor) -> Tensor:
    """The mean cosine of each span's least-squares filter."""
    filters = (statistics.least_squares(spans).unsqueeze(1) @ spans.mT).squeeze(1)
    filters = torch.nn.functional.normalize(filters, eps=1e-300).float()
    lengths = statistics.target_squares.sqrt()
    directions = (statistics.products / lengths[:, None]).nan_to_num(0.0, 0.0, 0.0).float()
    cosines = (filters @ directions.T) * inverse_length(_squared_lengths(statistics, filters))
    return cosines.sum(1) / (lengths > 0).sum().clamp_min(1)


def _squared_lengths(statistics: LagStatistics, filters: Tensor) -> Tensor:
    """|S_t|² as (filters, days - depth), at a cost that ignores the number of stocks.

    |S_t|² = Σ_d Σ_k w_k w_{k+d} <R_{t-1-k}, R_{t-1-k-d}>, counting d > 0 twice: a convolution over days, done in
    overlapping blocks. With W the filter's spectrum, a block's spectrum at f is Σ_g kernel(f, g) W(g) W(f - g).
    """
    depth, count = statistics.depth, len(statistics.products)
    length = fft_length(2 * depth)
    stride, half = length - depth + 1, length // 2
    band = pad(statistics.band.T.float(), (0, -count % stride))
    band[1:] *= 2
    kernel = torch.fft.ifft(torch.fft.rfft(band.unfold(1, length, stride)).permute(2, 1, 0), length)  # (f, block, g)
    rising = torch.fft.fft(filters, length).T.repeat(2, 1)  # row g is W(g)
    falling = rising.flip(0).roll(1, 0)  # row g is W(-g)
    spectra = []
    for f in range(half + 1):
        # g and f - g give the same product, so half of the circle is enough. An even f pairs both ends with themselves.
        first, size = (f + 1) // 2, half + 1 - f % 2
        g = torch.arange(first, first + size, device=filters.device)
        folded = kernel[f][:, g % length] + kernel[f][:, (f - g) % length]
        if f % 2 == 0:
            folded[:, ::half] /= 2
        spectra.append(folded @ (rising[first:][:size] * falling[(first - f) % length :][:size]))
    blocks = torch.fft.irfft(torch.stack(spectra), length, dim=0)[depth - 1 :]  # (day, block, filter)
    squares = blocks.transpose(0, 1).flatten(0, 1)[:count].contiguous()
    for days, lags in statistics.unscored(torch.float32):
        squares.index_add_(0, days, (lags @ filters[:, : lags.shape[1]].T).square_(), alpha=-1)
    return squares.T
