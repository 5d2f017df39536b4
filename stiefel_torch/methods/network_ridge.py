"""Ridge regression on examples, shrunk as much as held-out blocks ask. It is where a network starts."""

from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.engine.model import unit
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.methods.network_examples import Examples

FOLDS = 4  # each member of a network still learns from three quarters of the periods
_SHRINKAGES = 0.01 * 3.0 ** torch.arange(9, dtype=torch.float64)  # from nearly none, to each input on its own
_COVARIANCE_CELLS = 40_000  # of each fold: covariances are far larger than their noise, unlike those with the target
_LEAST_SPREAD = 1e-3  # of an input's size: half precision cannot tell less from a constant


class RidgeFit(NamedTuple):
    """Weights w = (C + λI)⁻¹ b on standardised inputs (Hoerl and Kennard, 1970), on the CPU in float64.

    Attributes:
        centre: The inputs' means (inputs,).
        scale: One over their standard deviations, and zero for a constant input.
        correlation: Their correlation (inputs, inputs), over all periods.
        weights: (heads, inputs), from all the blocks. Their scores have a variance of one.
        by_fold: (folds, heads, inputs): the same, each without one block of periods.
        shrinkage: λ for each head.
        held_out: (heads, heads): the correlation of each head's scores with each head's target, in the blocks left out.
    """

    centre: Tensor
    scale: Tensor
    correlation: Tensor
    weights: Tensor
    by_fold: Tensor
    shrinkage: Tensor
    held_out: Tensor


@remembered
def fit_ridge(examples: Examples) -> RidgeFit:
    """For each head, the ridge whose scores correlate best with the targets of the blocks that it was not fitted on."""
    first, *later = (fold.held_out for fold in examples.folds(FOLDS))
    blocks = [first, *(block[min(examples.gap, len(block) // 2) :] for block in later)]  # so no two share a return
    moments = [(*_spread(examples, block), _cross(examples, block)) for block in blocks]
    means, within, cross = (torch.stack(each).cpu() for each in zip(*moments, strict=True))
    centre = means[:, 0, 1:].mean(0)
    between = means[:, 1:, 1:] - centre.outer(centre)
    variance = (within + between).mean(0).diagonal()
    scale = torch.where(variance > (_LEAST_SPREAD * centre) ** 2, variance.rsqrt(), 0.0)
    correlation = (within + between).mean(0) * scale.outer(scale)
    covariance = (within if examples.centred else within + between) * scale.outer(scale)
    cross = cross * scale

    others = (1 - torch.eye(len(blocks), dtype=torch.float64)) / max(1, len(blocks) - 1)
    tried = _solutions(torch.einsum("kl,lij->kij", others, covariance), torch.einsum("kl,lhi->khi", others, cross))
    best = (_standardised(tried, covariance) * cross).sum(-1).sum(1).argmax(0)
    heads = torch.arange(len(best))
    weights = _solutions(covariance.mean(0), cross.mean(0))[best, heads]
    by_fold = tried[best, :, heads].transpose(0, 1)
    held_out = (_standardised(by_fold, covariance) @ cross.mT).mean(0)
    weights, by_fold = (_standardised(each, covariance.mean(0)) for each in (weights, by_fold))
    return RidgeFit(centre, scale, correlation, weights, by_fold, _SHRINKAGES[best], held_out)


def _spread(examples: Examples, periods: Tensor) -> tuple[Tensor, Tensor]:
    """From a sample of `periods`: the mean outer product of (1, a period's mean inputs), and the mean covariance."""
    every = max(1, len(periods) * examples.inputs.shape[-1] // _COVARIANCE_CELLS)
    means, total = [], torch.zeros(())
    for inputs, _, mask in examples.in_parts(periods[::every]):
        counted = mask.any(1, keepdim=True).to(inputs.dtype)
        shares = counted / counted.sum(-1, keepdim=True).clamp_min(1)
        mean = (shares @ inputs.mT).mT
        deviations = (inputs - mean).mul_(shares.sqrt())
        total = total + (deviations @ deviations.mT).sum(0).double()
        means.append(torch.cat([shares.sum(-1), mean[..., 0]], 1))
    rows = torch.cat(means).double()
    rows[:, 0].round_()
    count = rows[:, 0].sum().clamp_min(1)
    return rows.T @ rows / count, total / count


def _cross(examples: Examples, periods: Tensor) -> Tensor:
    """The inputs' mean covariance (heads, inputs) with targets of variance one."""
    total = torch.zeros(())
    for inputs, targets, mask in examples.in_parts(periods):
        weights = unit(targets) / mask.sum(-1, keepdim=True).clamp_min(1).sqrt()
        total = total + (weights @ inputs.mT).sum(0).double()
    return total / len(periods)


def _solutions(covariance: Tensor, cross: Tensor) -> Tensor:
    """The weights (shrinkages, ..., heads, inputs) for each shrinkage."""
    eigenvalues, vectors = torch.linalg.eigh(covariance)
    shrunk = eigenvalues[..., None, :] + _SHRINKAGES.view(-1, *[1] * cross.ndim)
    return (cross @ vectors / shrunk) @ vectors.mT


def _standardised(weights: Tensor, covariance: Tensor) -> Tensor:
    variance = (weights @ covariance * weights).sum(-1, keepdim=True)
    return torch.where(variance > 0, weights * variance.rsqrt(), 0.0)
