"""Where an ensemble starts: a ridge regression on its examples, shrunk as much as held-out blocks ask."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stiefel_torch.engine.model import FactorModel
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.cross_section import count, inner, reciprocal, unit
from stiefel_torch.maths.ridge import NormalEquations, pooled
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.models import ensemble_of, tensors_of

_SHRINKAGES = 0.01 * 3.0 ** torch.arange(9, dtype=torch.float64)  # from nearly none, to each input on its own
_COVARIANCE_CELLS = 40_000  # of each block: covariances are far larger than their noise, unlike those with the target
_LEAST_SPREAD = 1e-3  # of an input's size: half precision cannot tell less from a constant

# These were chosen on the training years of three markets; see docs/evidence.md.
_UNITS = 32
_DAMPING = 2.0  # whitening leaves alone the directions with less than this many inputs' worth of variance
_LINEAR_SIZE, _BIAS_SIZE, _OUTPUT_SIZE = 0.5, 0.5, 0.2


class BlockRidge(NamedTuple):
    """A ridge on standardised inputs, on the CPU in float64.

    Attributes:
        centre: The inputs' means (inputs,).
        scale: One over their standard deviations, and zero for a constant input.
        correlation: Their correlation (inputs, inputs), over all periods.
        weights: (outputs, inputs), from all the blocks. Their scores have a variance of one.
        without_block: (blocks, outputs, inputs): the same, each without one block of periods.
        shrinkage: The penalty of each output, per row.
        held_out: (outputs, outputs): the correlation of each output's scores with each target, in the blocks left out.
    """

    centre: Tensor
    scale: Tensor
    correlation: Tensor
    weights: Tensor
    without_block: Tensor
    shrinkage: Tensor
    held_out: Tensor


@shared
def block_ridge(examples: Examples) -> BlockRidge:
    """For each output, the ridge whose scores correlate best with the targets of the blocks that it did not see."""
    first, *later = (block.held_out for block in examples.blocks())
    blocks = [first, *(periods[min(examples.gap, len(periods) // 2) :] for periods in later)]  # no two share a return
    period_means, covariances_within = zip(*(_moments(examples, periods) for periods in blocks), strict=True)

    # The inputs vary within periods, and between them. Demeaned scores see only the first.
    centre = torch.stack([means.mean(0) for means in period_means]).mean(0)
    within = torch.stack(covariances_within)
    total = within + torch.stack([(means - centre).T @ (means - centre) / len(means) for means in period_means])
    variance = total.mean(0).diagonal()
    scale = reciprocal(variance.where(variance > (_LEAST_SPREAD * centre) ** 2, 0).sqrt())
    covariances = (within if examples.demeaned else total) * scale.outer(scale)
    crosses = torch.stack([_cross(examples, periods, centre) for periods in blocks]) * scale
    parts = [NormalEquations(covariance, cross, rows=1) for covariance, cross in zip(covariances, crosses, strict=True)]
    whole = pooled(parts)

    def path(equations: NormalEquations) -> Tensor:
        per_block = equations.per_row() if equations.rows else equations
        return per_block.path().weights(_SHRINKAGES)

    tried = torch.stack([path(whole - part) for part in parts], 1)  # (shrinkages, blocks, outputs, inputs)
    best = inner(_standardised(tried, covariances), crosses).sum(1).argmax(0)
    outputs = torch.arange(len(best))
    without_block = tried[best, :, outputs].swapaxes(0, 1)
    held_out = (_standardised(without_block, covariances) @ crosses.mT).mean(0)

    weights = _standardised(path(whole)[best, outputs], covariances.mean(0))
    without_block = _standardised(without_block, covariances.mean(0))
    correlation = total.mean(0) * scale.outer(scale)
    return BlockRidge(centre, scale, correlation, weights, without_block, _SHRINKAGES[best], held_out)


def starting_ensemble(ridge: BlockRidge, factors: int, has_network: bool, is_random: bool, seed: int) -> FactorModel:
    """A model for each block, in float64. Its first factors and beta give that block's ridge; the rest is random."""
    generator = torch.Generator().manual_seed(seed)
    models, outputs, inputs = ridge.without_block.shape
    factors, units = min(factors, inputs), _UNITS if has_network else 0

    def normal(*shape: int) -> Tensor:
        return torch.randn(models, *shape, generator=generator, dtype=torch.float64)

    variances, axes = torch.linalg.eigh(ridge.correlation)
    gains = (variances + _DAMPING).rsqrt()
    gains /= (variances * gains.square()).mean().sqrt().clamp_min(1e-3)  # so that a factor's variance is about one
    weights = (axes / gains) @ axes.T @ ridge.without_block.mT  # the ridge, on whitened inputs
    if is_random:
        weights = normal(inputs, outputs) / inputs**0.5
    a = torch.linalg.qr(torch.cat([weights, normal(inputs, factors)], -1)[..., :factors]).Q
    return ensemble_of(
        {
            "centre": ridge.centre,
            "whitening": (axes * gains) @ axes.T * ridge.scale,
            "A": a,
            "beta": _LINEAR_SIZE * a.mT @ weights,
            "hidden": normal(factors, units) / factors**0.5,
            "bias": _BIAS_SIZE * normal(units, 1),
            "output": _OUTPUT_SIZE * normal(units, outputs),
        }
    )


def with_own_head(ensemble: FactorModel, make: Callable[[int, int], nn.Module]) -> FactorModel:
    """The same A under a user's head, which alone makes the score: beta is zero, and stays so."""
    models, factors, outputs = ensemble.beta.shape
    tensors = tensors_of(ensemble) | {
        "beta": torch.zeros_like(ensemble.beta),
        "hidden": torch.eye(factors).repeat(models, 1, 1),
        "output": torch.eye(outputs).repeat(models, 1, 1),
    }
    own = ensemble_of(tensors, [make(factors, outputs) for _ in range(models)])
    own.beta.requires_grad_(False)
    return own


def _moments(examples: Examples, periods: Tensor) -> tuple[Tensor, Tensor]:
    """From a sample of `periods`: the mean inputs of each that has targets, and their mean covariance within one."""
    every = max(1, len(periods) * examples.inputs.shape[-1] // _COVARIANCE_CELLS)
    period_means, covariance = [], torch.zeros(())
    for inputs, _, mask in examples.in_parts(periods[::every]):
        counted = mask.any(1, keepdim=True)
        shares = counted.to(inputs.dtype) / count(counted).clamp_min(1)
        mean = (shares @ inputs.mT).mT
        deviations = (inputs - mean).mul_(shares.sqrt())
        covariance = covariance + (deviations @ deviations.mT).sum(0).double()
        period_means.append(mean[counted.any(-1)[:, 0], :, 0])
    means = torch.cat(period_means).double().cpu()
    if not len(means):
        means = means.new_zeros(1, means.shape[1])
    return means, covariance.cpu() / len(means)


def _cross(examples: Examples, periods: Tensor, centre: Tensor) -> Tensor:
    """The inputs' mean covariance (outputs, inputs) with targets of variance one."""
    products = target_sums = torch.zeros(())
    for inputs, targets, mask in examples.in_parts(periods):
        weights = unit(targets) / count(mask).clamp_min(1).sqrt()
        products = products + (weights @ inputs.mT).sum(0).double()
        target_sums = target_sums + weights.sum((0, 2)).double()
    return (products.cpu() - target_sums.cpu().outer(centre)) / len(periods)


def _standardised(weights: Tensor, covariance: Tensor) -> Tensor:
    """`weights` scaled so that their scores have a variance of one."""
    variance = inner(weights @ covariance, weights)[..., None]
    return weights * reciprocal(variance.clamp_min(0).sqrt())
