"""Cosines and rank correlations across stocks, day by day. Tensors are (stocks, days), in float64 on the CPU."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.engine.blocks import blocks, inverse_root, sum_of_squares, total


class Daily(NamedTuple):
    """A score for each day (NaN where there is no target), and each stock's influence on their sum."""

    values: np.ndarray
    by_stock: np.ndarray


class Direction:
    """A target to take cosines with. It is zero wherever a stock is not scored, and predictions must be too."""

    def __init__(self, target: Tensor) -> None:
        size = sum_of_squares(target, 0)[0]
        self.idle = size == 0
        self.unit = target * inverse_root(size)

    def cosines(self, predicted: Tensor) -> Daily:
        """A day with a target and no prediction scores zero; a day with no target is left out."""
        inverse = inverse_root(sum_of_squares(predicted, 0)[0])
        cosine = total(torch.mul, predicted, self.unit, dim=0)[0] * inverse
        influence = [
            (own * unit) @ inverse - 0.5 * (own.square() @ (cosine * inverse**2) + unit.square() @ cosine)
            for own, unit in blocks(predicted, self.unit)
        ]
        return Daily(cosine.masked_fill(self.idle, torch.nan).numpy(), torch.cat(influence).numpy())


def centred_ranks(values: Tensor, scored: Tensor | None = None) -> Tensor:
    """Each day's ranks less their mean, with ties averaged; zero where `scored` is false.

    The cosine of two of these is Spearman's correlation.
    """
    rows = (values if scored is None else values.masked_fill(~scored, torch.inf)).T.contiguous()
    order = torch.from_numpy(np.argsort(rows.numpy(), axis=1))  # several times as fast as torch's sort
    ordered = rows.gather(1, order)
    count = ordered.isfinite().sum(1, keepdim=True)
    ranks = torch.arange(rows.shape[1], dtype=values.dtype) - (count - 1) / 2
    _average_ties(ranks.view(-1).numpy(), (ordered.diff(dim=1, prepend=ordered[:, :1] - torch.inf) == 0).numpy())
    ranks.masked_fill_(ordered.isinf(), 0.0)
    return torch.empty_like(ranks).scatter_(1, order, ranks).T.contiguous()


def _average_ties(ranks: np.ndarray, repeats_previous: np.ndarray) -> None:
    """Give each run of equal values its mean rank, touching only the tied entries of the flat `ranks`."""
    tied = np.flatnonzero(repeats_previous)
    if len(tied):
        starts = np.flatnonzero(np.diff(tied, prepend=-2) > 1)
        lengths = np.diff(starts, append=len(tied))
        first = tied[starts] - 1
        ranks[first] += lengths / 2
        ranks[tied] = np.repeat(ranks[first], lengths)
