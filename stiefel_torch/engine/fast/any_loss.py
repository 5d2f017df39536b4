"""Any torch loss on lagged returns, and how its units compare with the cosine's."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.engine.fast.cosine import FastCosine, inverse_length
from stiefel_torch.engine.fast.lags import LagDesign
from stiefel_torch.engine.user_parts import Losses
from stiefel_torch.errors import StiefelError
from stiefel_torch.maths.cross_section import inner, length

_LENGTHS = [2.0**power for power in range(3, -20, -1)]  # of the weights, in the search for a loss's scale


class _Target(NamedTuple):
    """One output's `values` and `mask` (periods, stocks), on the `periods` that have a target, listed on the CPU."""

    periods: Tensor
    values: Tensor
    mask: Tensor


class AnyLoss:
    """`losses(prediction, target, mask)` for each output, on scores that come from the FFTs of `design`.

    Prediction and target are zero outside the mask, and periods with no target are never shown to the loss.

    Args:
        targets: (outputs, periods, stocks).
        mask: Which of them count.
    """

    def __init__(self, design: LagDesign, losses: Losses, targets: Tensor, mask: Tensor) -> None:
        self._design, self._losses, self._targets = design, losses, []
        for values, counted in zip(targets * mask, mask, strict=True):
            periods = values.any(-1).nonzero().squeeze(1).cpu()
            self._targets.append(_Target(periods, values[periods], counted[periods]))

    def __call__(self, weights: Tensor, periods: Tensor | None = None) -> Tensor:
        """The losses (models, outputs) of `weights` (models, outputs, inputs), on a batch of `periods` or on all."""
        by_output = zip(self._design.scores(weights).unbind(1), self._targets, strict=True)
        return torch.stack([self._of_output(scores, target, periods) for scores, target in by_output], 1)

    def _of_output(self, scores: Tensor, target: _Target, batch: Tensor | None) -> Tensor:
        periods, values, mask = target
        if batch is not None and (drawn := torch.isin(periods, batch)).any():
            drawn = drawn.nonzero().squeeze(1)
            periods, values, mask = periods[drawn], values[drawn], mask[drawn]
        if len(periods) < self._design.periods:
            scores = scores[:, periods]
        scores = scores * mask
        # Where the scores should be zero, an FFT leaves rounding error, whose direction a loss would take for a bet.
        is_real = inverse_length(length(scores.detach()).square()[..., 0]) != 0
        return self._losses(scores * is_real.unsqueeze(-1), values, mask)


class LossUnits(NamedTuple):
    """How a loss compares with the cosine. With these, a prior, a tolerance and a first step mean the same under any.

    Near the start, an output's loss ≈ `level` - `per_cosine` · its mean cosine.

    Attributes:
        level: (outputs,): the loss of weights with no skill.
        per_cosine: (outputs,).
        length: The length of weights that the loss prefers; None if it ignores their scale.
    """

    level: Tensor
    per_cosine: Tensor
    length: float | None


def units_of(loss: AnyLoss, cosine: FastCosine, direction: Tensor) -> LossUnits:
    """Measure `loss` against the cosine, near the unit weights `direction` (1, outputs, inputs)."""

    def loss_at(size: float) -> float:
        return float(loss(size * direction).detach().mean().nan_to_num(math.inf))

    at_one = loss_at(1.0)
    ignores_scale = all(math.isclose(loss_at(size), at_one, rel_tol=1e-4) for size in (0.5, 1e3))
    size = 1.0 if ignores_scale else min(_LENGTHS, key=loss_at)

    # Skill changes sign with the weights, and the level does not.
    level = (loss(size * direction) + loss(-size * direction)).detach() / 2
    if not level.isfinite().all():
        raise StiefelError("the loss is not finite at the start; note that targets are zero where the mask is false")

    # With half of their signs flipped the weights have little skill, so both gradients point to the optimum.
    unskilled = direction.clone()
    unskilled[..., 1::2] *= -1
    gradient = _turning_gradient(lambda weights: loss(size * weights), unskilled)
    cosine_gradient = _turning_gradient(cosine, unskilled)
    ratio = (length(gradient) / length(cosine_gradient))[..., 0].copysign(inner(gradient, cosine_gradient))
    per_cosine = ratio.where(ratio.isfinite() & (ratio != 0), 1.0)
    return LossUnits(level[0], per_cosine[0], None if ignores_scale else size)


@torch.enable_grad()
def _turning_gradient(loss: Callable[[Tensor], Tensor], direction: Tensor) -> Tensor:
    """The part of the loss's gradient that turns the unit `direction`, and does not stretch it."""
    weights = direction.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(loss(weights).sum(), weights)
    return gradient - direction * inner(gradient, direction).unsqueeze(-1)
