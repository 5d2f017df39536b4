"""The challenge's benchmark: uniform A, least-squares beta, and the best of many by the training metric."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.engine.cosine import inverse_length
from stiefel_torch.engine.lags import fft_length
from stiefel_torch.methods.baselines.statistics import LagStatistics

_DRAWS = 1000  # scored at a time, which bounds memory


class Search(NamedTuple):
    """The winner's A (depth, factors) and beta (factors,), and every draw's training score."""

    a: Tensor
    beta: Tensor
    scores: Tensor


def draw(count: int, depth: int, factors: int, seed: int) -> Tensor:
    """Gaussian matrices (count, depth, factors), from the generator and in the order that the organisers use."""
    draws = torch.from_numpy(np.random.RandomState(seed).randn(count, depth, factors))
    return draws.mT.contiguous().mT  # stored by column, all the draws meet XᵀX in one multiplication


def random_search(statistics: LagStatistics, draws: Tensor) -> Search:
    """A fitted filter depends only on its draw's span, so only the winner is orthonormalised."""
    device = statistics.cross.device
    scores = torch.cat([_scores(statistics, some.to(device)) for some in draws.split(_DRAWS)])
    q, r = torch.linalg.qr(draws[int(scores.argmax())].to(device))
    a = q * r.diagonal().sign()  # as Gram-Schmidt leaves it
    return Search(a.cpu(), statistics.least_squares(a).cpu(), scores.cpu())


def _scores(statistics: LagStatistics, spans: Tensor) -> Tensor:
    """The mean cosine of each span's least-squares filter."""
    filters = (statistics.least_squares(spans).unsqueeze(1) @ spans.mT).squeeze(1)
    filters = torch.nn.functional.normalize(filters, eps=1e-300).float()
    lengths = torch.linalg.vector_norm(statistics.targets, dim=0)
    directions = (statistics.products / lengths[:, None]).nan_to_num(0.0, 0.0, 0.0).float()
    cosines = (filters @ directions.T) * inverse_length(_energies(statistics, filters))
    return cosines.sum(1) / (lengths > 0).sum().clamp_min(1)


def _energies(statistics: LagStatistics, filters: Tensor) -> Tensor:
    """|S_t|² as (filters, days - depth), at a cost that ignores the number of stocks.

    |S_t|² = Σ_d Σ_k w_k w_{k+d} <R_{t-1-k}, R_{t-1-k-d}>, counting d > 0 twice: a convolution over days, done in
    overlapping blocks. With W the filter's spectrum, a block's spectrum at f is Σ_g kernel(f, g) W(g) W(f - g).
    """
    depth, count = statistics.depth, statistics.targets.shape[1]
    length = fft_length(2 * depth)
    stride, half = length - depth + 1, length // 2
    band = pad(statistics.band[:-1].T.float(), (0, -count % stride))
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
    energy = blocks.transpose(0, 1).flatten(0, 1)[:count].contiguous()
    for days, lags in statistics.unscored(torch.float32):
        energy.index_add_(0, days, (lags @ filters[:, : lags.shape[1]].T).square_(), alpha=-1)
    return energy.T
