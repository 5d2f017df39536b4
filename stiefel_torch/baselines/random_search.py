"""The challenge's benchmark: uniform A, least-squares beta, and the best of many by the training metric."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.baselines.statistics import LagStatistics
from stiefel_torch.core.device import working_set
from stiefel_torch.core.lags import LagDesign, fft_length
from stiefel_torch.core.loss import inverse_length

_DRAWS = 1000  # scored at a time, which bounds memory


class Search(NamedTuple):
    """The winner's A (depth, factors) and beta (factors,), and every draw's training score."""

    a: Tensor
    beta: Tensor
    scores: Tensor


def draw(count: int, depth: int, factors: int, seed: int) -> Tensor:
    """Gaussian matrices (count, depth, factors), from the generator and in the order that the organisers use."""
    return torch.from_numpy(np.random.RandomState(seed).randn(count, depth, factors))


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
    stocks, days = statistics.inputs.shape
    cheaper = _energy_by_stock if stocks * days <= 2 * statistics.depth**2 else _energy_by_band
    cosines = (filters @ directions.T) * inverse_length(cheaper(statistics, filters))
    return cosines.sum(1) / (lengths > 0).sum().clamp_min(1)


def _energy_by_stock(statistics: LagStatistics, filters: Tensor) -> Tensor:
    """|S_t|² (filters, days - depth), by predicting every stock."""
    inputs, mask = statistics.inputs.float(), statistics.mask
    design = LagDesign.build(
        inputs[None], statistics.targets.float()[None, None], None if mask is None else mask[None, None]
    )
    parts = filters.split(max(1, working_set(inputs.device) // inputs.numel()))
    energy = torch.cat([design.moments(part[None]).energy[0] for part in parts])
    return energy[:, statistics.depth - 1 : inputs.shape[1] - 1]


def _energy_by_band(statistics: LagStatistics, filters: Tensor) -> Tensor:
    """The same at a cost that ignores the number of stocks.

    |S_t|² = Σ_d Σ_k w_k w_{k+d} <R_{t-1-k}, R_{t-1-k-d}>, counting d > 0 twice. For each distance d that is a
    convolution over days, done here by FFT in overlapping blocks.
    """
    depth, count = statistics.depth, statistics.targets.shape[1]
    length = fft_length(2 * depth)
    stride = length - depth + 1
    band = pad(statistics.band[:-1].T.float(), (0, -count % stride))
    band[1:] *= 2
    spectra = torch.fft.rfft(band.unfold(1, length, stride)).permute(2, 0, 1).contiguous()  # (frequency, d, block)
    parts = []
    for part in filters.split(max(1, 8 * working_set(filters.device) // (depth * length))):
        shifted = pad(part, (0, length)).unfold(1, length, 1)[:, :depth]
        pairs = torch.fft.rfft(shifted * shifted[:, :1]).permute(2, 0, 1)  # (frequency, filter, d)
        blocks = torch.fft.irfft((pairs.contiguous() @ spectra).permute(1, 2, 0), length)
        parts.append(blocks[..., depth - 1 :].flatten(1)[:, :count])
    energy = torch.cat(parts).T.contiguous()
    for days, lags in statistics.unscored(torch.float32):
        energy.index_add_(0, days, (lags @ filters.T).square_(), alpha=-1)
    return energy.T
