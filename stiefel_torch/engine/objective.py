"""What training a FactorModel minimises: a loss on a design, with a prior and a penalty if there are any."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from stiefel_torch.engine.cosine import MeanCosine
from stiefel_torch.engine.design import of_models
from stiefel_torch.engine.losses import Loss, each_loss, scalar
from stiefel_torch.engine.model import FactorModel, unit
from stiefel_torch.errors import StiefelError

Penalty = Callable[[Tensor, Tensor], Tensor]
HeadLosses = Callable[[Tensor, Tensor | None], Tensor]  # weights and periods -> (batch, heads)

_HALVINGS = 20  # of the weights' length, in the search for a loss's scale: down to a millionth


class Prior(NamedTuple):
    """Shrinkage of the weights, as a change of coordinates w = basis · v and a shift of v.

    A head then scores (mean cosine · |w| + shift · v) / |v|. White inputs with correlation c have a mean cosine of
    c · w / |w|, so that score is (basisᵀ c + shift) · v / |v|, and the best w is basis · (basisᵀ c + shift). That is
    the form of a Gaussian posterior mean, reached by a problem as well conditioned as the plain one.

    `basis` is (inputs, coordinates) and `shift` is (heads, coordinates); in an objective, each has a leading batch.
    """

    basis: Tensor
    shift: Tensor


class Units(NamedTuple):
    """How a loss compares with the cosine: near the start, loss ≈ `level` - `per_cosine` · mean cosine.

    With these, a prior, a tolerance and a first step mean the same under any loss. `length` is the length of weights
    that the loss prefers, or None if it ignores their scale.
    """

    level: float = 0.0
    per_cosine: float = 1.0
    length: float | None = None


@dataclass(frozen=True)
class Objective:
    """The mean over heads of a loss, for each model of a batch. The loss is `cosine` unless `with_loss` replaces it.

    Example:
        >>> objective = mean_cosine_loss(simulate_market(), depth=20)
        >>> model = FactorModel.nearest(objective.start(), factors=3)
        >>> objective(model()).sum().backward()
    """

    cosine: MeanCosine
    prior: Prior | None = None
    other_loss: HeadLosses | None = None
    units: Units = Units()  # noqa: RUF009
    penalty: Penalty | None = None

    def __call__(self, coordinates: Tensor, periods: Tensor | None = None) -> Tensor:
        """The losses (batch,) of `coordinates` (batch, heads, inputs), as a FactorModel returns them."""
        loss, weights = self.other_loss or self.cosine, self.weights(coordinates)
        if self.prior is None:
            return loss(weights, periods).mean(1)
        level, per_cosine, length = self.units
        size = vector_norm(weights, dim=-1)
        if length is not None:  # a prior shapes the direction alone, so the loss is given the length that it prefers
            weights = weights * (length / size.unsqueeze(-1))
        shifted = (self.prior.shift * coordinates).sum(-1)
        scaled = (loss(weights, periods) - level) * size - per_cosine * shifted
        return level + (scaled / vector_norm(coordinates, dim=-1)).mean(1)

    def of_model(self, model: FactorModel, periods: Tensor | None = None) -> Tensor:
        """The losses (batch,) of a model, with the penalty."""
        losses = self(model(), periods)
        if self.penalty is None:
            return losses
        a, beta = self.factors(model)
        return losses + scalar(self.penalty(a[0], beta[0].squeeze(-1)), "penalty", beta)

    @property
    def scale_free(self) -> bool:
        """Whether the length of a head's coordinates leaves its loss unchanged."""
        return self.prior is not None or self.units.length is None

    def weights(self, coordinates: Tensor) -> Tensor:
        """The weights on the design's inputs. For the cosine without a prior, they are the coordinates themselves."""
        if self.prior is not None:
            return coordinates @ self.prior.basis.squeeze(0).mT
        return coordinates if self.units.length is None else coordinates * self.units.length

    def factors(self, model: FactorModel) -> tuple[Tensor, Tensor]:
        """A and beta on the design's inputs. Where scale is free, each beta has length one."""
        a, beta = model.A, model.beta
        if self.prior is not None:
            a, triangle = torch.linalg.qr(self.prior.basis @ a)
            beta = triangle @ beta
        return a, unit(beta, dim=-2) if self.scale_free else beta * self.units.length

    def start(self) -> Tensor:
        """The coordinates that would be best if the inputs were white."""
        correlation = self.cosine.correlation()
        return correlation if self.prior is None else correlation @ self.prior.basis + self.prior.shift

    def select(self, models: Tensor) -> "Objective":
        """The objective of some models of the batch."""
        prior = None if self.prior is None else Prior(*(of_models(each, models) for each in self.prior))
        return replace(self, cosine=self.cosine.select(models), prior=prior)

    def with_penalty(self, penalty: Penalty | None) -> "Objective":
        """For one model: add `penalty(a, beta)`, where a is (inputs, factors), and beta (factors, heads).

        With one head, beta is (factors,).
        """
        return replace(self, penalty=penalty)

    def with_loss(self, loss: Loss, targets: Tensor, mask: Tensor) -> "Objective":
        """For one model: minimise `loss(prediction, target, mask)` in the cosine's place.

        `targets` and `mask` are (targets, periods, stocks). The loss is called for each target, on the periods that
        have one, and both prediction and target are zero outside the mask.
        """
        cases = [_Case.of(*each) for each in zip(targets, mask, strict=True)]

        def head_losses(weights: Tensor, periods: Tensor | None = None) -> Tensor:
            predictions = self.cosine.design.predictions(weights[0]).unbind()
            return torch.cat([case.loss(loss, own, periods) for case, own in zip(cases, predictions, strict=True)])[
                None
            ]

        probe = unit(self.weights(self.start()).nan_to_num())
        return replace(self, other_loss=head_losses, units=_units(head_losses, self.cosine, probe))


class _Case(NamedTuple):
    """One target, on the `periods` that have it: (periods, stocks)."""

    periods: Tensor
    target: Tensor
    mask: Tensor
    complete: bool

    @classmethod
    def of(cls, target: Tensor, mask: Tensor) -> "_Case":
        periods = (target * mask).any(-1).nonzero().squeeze(1)
        return cls(periods, (target * mask)[periods], mask[periods], bool(mask[periods].all()))

    def loss(self, loss: Loss, prediction: Tensor, batch: Tensor | None) -> Tensor:
        periods, target, mask = self[:3]
        if batch is not None and (drawn := torch.isin(periods, batch.to(periods.device))).any():
            periods, target, mask = periods[drawn], target[drawn], mask[drawn]
        prediction = prediction.contiguous()
        if len(periods) < len(prediction):
            prediction = prediction[periods]
        return each_loss(loss, (prediction if self.complete else prediction * mask)[None], target, mask)


@torch.enable_grad()
def _units(loss: HeadLosses, cosine: MeanCosine, direction: Tensor) -> Units:
    """Measure a loss against the cosine, at the unit weights `direction`."""

    def value(length: float) -> float:
        return float(loss(length * direction, None).detach().mean())

    length, best, halved = 1.0, value(1.0), value(0.5)
    if not math.isfinite(best):
        raise StiefelError(f"the loss is {best} at the start: it must be finite, also where the mask is false")
    scale_free = math.isclose(best, halved, rel_tol=1e-4)
    if not scale_free:
        length = min((2.0**-halvings for halvings in range(-3, _HALVINGS)), key=value)
    # Skill changes sign with the weights, and the loss's level does not.
    level = (value(length) + value(-length)) / 2
    # Where half the inputs have the wrong sign there is little skill, so both gradients point to the optimum.
    astray = direction.clone()
    astray[..., 1::2] *= -1
    astray.requires_grad_()
    own, reference = (
        _across(torch.autograd.grad(losses.mean(), astray)[0], astray.detach())
        for losses in (loss(length * astray, None), cosine(astray))
    )
    per_cosine = own / reference if own > 0 and reference > 0 else 1.0
    return Units(level, per_cosine, None if scale_free else length)


def _across(gradient: Tensor, direction: Tensor) -> float:
    """The length of the part of `gradient` that turns the unit `direction`."""
    return float(vector_norm(gradient - direction * (gradient * direction).sum(-1, keepdim=True)))
