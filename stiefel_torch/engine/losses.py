"""Losses: torch functions of `prediction`, `target` and a boolean `mask`, each (periods, stocks).

The ones here also take leading axes, (..., periods, stocks), and then return (...).
"""

import torch
from torch import Tensor

from stiefel_torch.maths import cross_section


def cosine(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Minus the mean over periods of <S, y> / (|S| |y|), the cosine between the stocks' scores S and targets y.

    A period with no target is skipped.
    """
    prediction, target = prediction * mask, target * mask
    cosines = cross_section.cosine(prediction, target)
    periods = (cross_section.length(target) > 0).sum((-2, -1))
    return -cosines.sum(-1) / periods.clamp_min(1)


def mse(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """The mean of (S - y)² over the cells of the mask."""
    errors = (prediction - target) * mask
    return errors.square().sum((-2, -1)) / mask.sum((-2, -1)).clamp_min(1)


def rank_correlation(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Minus the mean over periods of a smooth Spearman correlation.

    The target's ranks are exact. A prediction's rank is taken as Φ(z), where z is its z-score in the period: the rank
    that it would have among normal predictions. Unlike a sum over pairs of stocks, that takes linear time.
    """
    smooth_ranks = torch.special.ndtr(cross_section.z_score(prediction, mask))
    return cosine(cross_section.demean(smooth_ranks, mask), cross_section.centred_rank(target, mask), mask)
