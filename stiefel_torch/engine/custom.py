"""Any torch loss on a design, by autograd, and how its units compare with the cosine's."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.linalg import vector_norm

from stiefel_torch.engine.cosine import MeanCosine
from stiefel_torch.engine.design import Design
from stiefel_torch.engine.losses import Loss, each_loss
from stiefel_torch.errors import StiefelError

_LENGTHS = [2.0**power for power in range(3, -20, -1)]  # of the weights, in the search for a loss's scale


class _Target(NamedTuple):
    """`values` and `mask` (periods, stocks), on the `periods` that have a target, which are listed on the CPU."""

    periods: Tensor
    values: Tensor
    mask: Tensor
    has_gaps: bool


@dataclass(frozen=True)
class CustomLoss:
    """`loss(prediction, target, mask)` for one model. Prediction and target are zero outside the mask."""

    design: Design
    loss: Loss
    targets: list[_Target]

    @classmethod
    def build(cls, design: Design, loss: Loss, targets: Tensor, mask: Tensor) -> Self:
        """`targets` and `mask` are (targets, periods, stocks). Periods with no target are never shown to the loss."""
        kept = []
        for values, own in zip(targets * mask, mask, strict=True):
            periods = values.any(-1).nonzero().squeeze(1).cpu()
            kept.append(_Target(periods, values[periods], own[periods], not own[periods].all()))
        return cls(design, loss, kept)

    def __call__(self, weights: Tensor, periods: Tensor | None = None) -> Tensor:
        """The losses (1, heads) of `weights` (1, heads, inputs). Heads that are one target's periods share a loss."""
        predictions = self.design.predictions(weights.squeeze(0)).unbind()
        losses = [self._of_target(*each, periods) for each in zip(predictions, self.targets, strict=True)]
        return torch.cat(losses).expand(weights.shape[:2])

    def with_gradient(self, weights: Tensor, periods: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The losses, and their gradients."""
        weights = weights.detach().requires_grad_()
        with torch.enable_grad():
            losses = self(weights, periods)
            return losses.detach(), torch.autograd.grad(losses.sum(), weights)[0]

    def _of_target(self, prediction: Tensor, target: _Target, batch: Tensor | None) -> Tensor:
        periods, values, mask, has_gaps = target
        if batch is not None and (drawn := torch.isin(periods, batch)).any():
            drawn = drawn.nonzero().squeeze(1)
            periods, values, mask = periods[drawn], values[drawn], mask[drawn]
        prediction = prediction[periods] if len(periods) < len(prediction) else prediction.contiguous()
        return each_loss(self.loss, (prediction * mask if has_gaps else prediction)[None], values, mask)


class Units(NamedTuple):
    """How a loss compares with the cosine: near the start, a head's loss ≈ `level` - `per_cosine` · mean cosine.

    With these, each (1, heads), a prior, a tolerance and a first step mean the same under any loss. `length` is the
    length of weights that the loss prefers, or None if it ignores their scale.
    """

    level: Tensor
    per_cosine: Tensor
    length: float | None


def units_of(loss: CustomLoss, cosine: MeanCosine, direction: Tensor) -> Units:
    """Measure a loss against the cosine, near the unit weights `direction`."""

    def value(length: float) -> float:
        return float(loss(length * direction).detach().mean().nan_to_num(math.inf))

    at_one = value(1.0)
    scale_free = all(math.isclose(value(length), at_one, rel_tol=1e-4) for length in (0.5, 1e3))
    length = 1.0 if scale_free else min(_LENGTHS, key=value)
    # Skill changes sign with the weights, and the level does not.
    level = (loss(length * direction) + loss(-length * direction)).detach() / 2
    if not level.isfinite().all():
        raise StiefelError("the loss is not finite at the start; note that targets are zero where the mask is false")
    # With half of their signs flipped the weights have little skill, so both gradients point to the optimum.
    astray = direction.clone()
    astray[..., 1::2] *= -1
    own = length * _across(loss.with_gradient(length * astray)[1], astray)
    reference = _across(cosine.with_gradient(astray)[1], astray)
    ratio = (vector_norm(own, dim=-1) / vector_norm(reference, dim=-1)).copysign((own * reference).sum(-1))
    return Units(level, ratio.where(ratio.isfinite() & (ratio != 0), 1.0), None if scale_free else length)


def _across(gradient: Tensor, direction: Tensor) -> Tensor:
    """The part of `gradient` that turns the unit `direction`."""
    return gradient - direction * (gradient * direction).sum(-1, keepdim=True)
