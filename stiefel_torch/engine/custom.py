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
    """`values` and `mask` (periods, stocks), on the `periods` that have a target."""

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
            periods = values.any(-1).nonzero().squeeze(1)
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
        if batch is not None and (drawn := torch.isin(periods, batch.to(periods.device))).any():
            periods, values, mask = periods[drawn], values[drawn], mask[drawn]
        prediction = prediction[periods] if len(periods) < len(prediction) else prediction.contiguous()
        return each_loss(self.loss, (prediction * mask if has_gaps else prediction)[None], values, mask)


class Units(NamedTuple):
    """How a loss compares with the cosine: near the start, loss ≈ `level` - `per_cosine` · mean cosine.

    With these, a prior, a tolerance and a first step mean the same under any loss. `length` is the length of weights
    that the loss prefers, or None if it ignores their scale.
    """

    level: float = 0.0
    per_cosine: float = 1.0
    length: float | None = None


def units_of(loss: CustomLoss, cosine: MeanCosine, direction: Tensor) -> Units:
    """Measure a loss against the cosine, near the unit weights `direction`."""

    def value(length: float) -> float:
        found = float(loss(length * direction).detach().mean())
        return math.inf if math.isnan(found) else found

    scale_free = math.isclose(value(1.0), value(0.5), rel_tol=1e-5) and math.isclose(
        value(1.0), value(1e3), rel_tol=1e-4
    )
    length = 1.0 if scale_free else min(_LENGTHS, key=value)
    level = (value(length) + value(-length)) / 2  # skill changes sign with the weights, and the level does not
    if not math.isfinite(level):
        raise StiefelError("the loss is not finite at the start; note that targets are zero where the mask is false")
    # With half of their signs flipped the weights have little skill, so both gradients point to the optimum.
    astray = direction.clone()
    astray[..., 1::2] *= -1
    own = length * _across(loss.with_gradient(length * astray)[1], astray)
    reference = _across(cosine.with_gradient(astray)[1], astray)
    ratio = float((vector_norm(own) / vector_norm(reference)).copysign((own * reference).sum()))
    return Units(level, ratio if 0 < abs(ratio) < math.inf else 1.0, None if scale_free else length)


def _across(gradient: Tensor, direction: Tensor) -> Tensor:
    """The part of `gradient` that turns the unit `direction`."""
    return gradient - direction * (gradient * direction).sum(-1, keepdim=True)
