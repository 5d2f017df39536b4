"""What training a FactorModel minimises: a loss on a design, with a prior and a penalty if there are any."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from stiefel_torch.engine.cosine import MeanCosine
from stiefel_torch.engine.custom import CustomLoss, Units, units_of
from stiefel_torch.engine.design import of_models
from stiefel_torch.engine.losses import Loss, scalar
from stiefel_torch.engine.model import FactorModel, unit

Penalty = Callable[[Tensor, Tensor], Tensor]


class Prior(NamedTuple):
    """Shrinkage of the weights, as a change of coordinates w = basis · v and a shift of v.

    A head then scores (mean cosine · |w| + shift · v) / |v|. White inputs with correlation c have a mean cosine of
    c · w / |w|, so that score is (basisᵀ c + shift) · v / |v|, and the best w is basis · (basisᵀ c + shift). That is
    the form of a Gaussian posterior mean, reached by a problem as well conditioned as the plain one.

    `basis` is (inputs, coordinates) and `shift` is (heads, coordinates); in an objective, each has a leading batch.
    """

    basis: Tensor
    shift: Tensor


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
    custom: CustomLoss | None = None
    units: Units | None = None  # of the custom loss
    penalty: Penalty | None = None

    def __call__(self, coordinates: Tensor, periods: Tensor | None = None) -> Tensor:
        """The losses (batch,) of `coordinates` (batch, heads, inputs), as a FactorModel returns them."""
        if self.custom is not None and self.prior is None:
            return self.custom(self.weights(coordinates), periods).mean(1)
        return _ClosedForm.apply(coordinates, self, periods)

    def with_gradient(self, coordinates: Tensor, periods: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The losses, and their gradient in `coordinates`. For the cosine, autograd is not involved."""
        if self.prior is None:
            losses, gradient = self._at_length(coordinates, periods)
        else:
            losses, gradient = self._under_prior(coordinates, periods, self.prior)
        heads = coordinates.shape[1]
        return (losses[:, 0], gradient) if heads == 1 else (losses.mean(1), gradient / heads)

    def _at_length(self, weights: Tensor, periods: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each head's loss and gradient, with `weights` in units of the length that the loss prefers."""
        loss, length = self.custom or self.cosine, self.length
        if length is None:
            return loss.with_gradient(weights, periods)
        losses, gradient = loss.with_gradient(weights * length, periods)
        return losses, gradient * length

    def _under_prior(self, coordinates: Tensor, periods: Tensor | None, prior: Prior) -> tuple[Tensor, Tensor]:
        """Each head's loss level + N / |v| and its gradient, where N = (L(w / |w|) - level) · |w| - shift · v.

        N grows in proportion to v, so N = ∇N · v, and the gradient of N / |v| is the part of ∇N across v, over |v|.
        """
        level: Tensor | float = 0.0
        shift = prior.shift
        if self.units is not None:
            level, shift = self.units.level, shift * self.units.per_cosine.unsqueeze(-1)
        direction = unit(self.weights(coordinates))
        losses, gradient = self._at_length(direction, periods)
        # The gradient of (L - level) · |w| in w is that of L across w, and L - level along it.
        along = (losses - level).unsqueeze(-1) - (gradient * direction).sum(-1, keepdim=True)
        by_weights = torch.addcmul(gradient, direction, along)
        by_coordinates = by_weights @ prior.basis.squeeze(0) - shift
        size = vector_norm(coordinates, dim=-1, keepdim=True)
        ratio = (by_coordinates * coordinates).sum(-1, keepdim=True) / size
        return level + ratio.squeeze(-1), torch.addcmul(by_coordinates, coordinates, ratio / size, value=-1) / size

    def of_model(self, model: FactorModel, periods: Tensor | None = None) -> Tensor:
        """The losses (batch,) of a model, with the penalty."""
        losses = self(model(), periods)
        if self.penalty is None:
            return losses
        a, beta = self.factors(model)
        return losses + scalar(self.penalty(a[0], beta[0].squeeze(-1)), "penalty", beta)

    @property
    def length(self) -> float | None:
        """The length of weights that the loss prefers; None if it ignores their scale."""
        return None if self.units is None else self.units.length

    @property
    def level(self) -> Tensor | float:
        """The loss of a model with no skill."""
        return 0.0 if self.units is None else self.units.level.mean()

    @property
    def scale_free(self) -> bool:
        """Whether the length of a head's coordinates leaves its loss unchanged."""
        return self.prior is not None or self.length is None

    def weights(self, coordinates: Tensor) -> Tensor:
        """The weights on the design's inputs. For the cosine without a prior, they are the coordinates themselves."""
        if self.prior is not None:
            return coordinates @ self.prior.basis.squeeze(0).mT
        return coordinates if self.length is None else coordinates * self.length

    def factors(self, model: FactorModel) -> tuple[Tensor, Tensor]:
        """A and beta on the design's inputs. Where scale is free, each beta has length one."""
        a, beta = model.A, model.beta
        if self.prior is not None:
            a, triangle = torch.linalg.qr(self.prior.basis @ a)
            beta = triangle @ beta
        return a, unit(beta, dim=-2) if self.scale_free else beta * (self.length or 1.0)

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
        """For one model: minimise `loss(prediction, target, mask)` for each of `targets` (targets, periods, stocks)."""
        custom = CustomLoss.build(self.cosine.design, loss, targets, mask)
        direction = unit(self.weights(self.start()).nan_to_num())
        return replace(self, custom=custom, units=units_of(custom, self.cosine, direction))


class _ClosedForm(torch.autograd.Function):
    """Hands `Objective.with_gradient` to autograd."""

    @staticmethod
    def forward(context: Any, coordinates: Tensor, objective: Objective, periods: Tensor | None) -> Tensor:
        losses, context.gradient = objective.with_gradient(coordinates, periods)
        return losses.clone()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():  # only under create_graph=True
            raise NotImplementedError(
                "this loss has first derivatives only; for higher ones, pass a torch function as `loss`, with no prior"
            )
        return context.gradient * outer.view(-1, 1, 1), None, None
