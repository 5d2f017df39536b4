"""The differentiable mean-cosine loss."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from stiefel_torch.engine.design import Design, members


class Prior(NamedTuple):
    """Shrinkage of the weights, as a change of coordinates w = basis · v and a pull on v.

    A head then scores (mean cosine · |w| + pull · v) / |v|. For white inputs with correlation c the best w is
    basis · (basisᵀ c + pull): a Gaussian posterior mean, reached by a problem as well conditioned as the plain one.
    `basis` is (inputs, coordinates) and `pull` is (heads, coordinates); in a loss, each has a leading batch.
    """

    basis: Tensor
    pull: Tensor


@dataclass(frozen=True)
class MeanCosineLoss:
    """Minus the mean over heads of `scale` · Σ_t <S_t, y_t> / |S_t|, for each model of a batch.

    `scale` (batch, heads) is one over the number of periods, times any weight that a head should have.
    """

    design: Design
    scale: Tensor
    prior: Prior | None = None

    def __call__(self, coordinates: Tensor) -> Tensor:
        """The losses (batch,) of `coordinates` (batch, heads, inputs), as a FactorModel returns them."""
        return _Differentiable.apply(coordinates, self)

    def with_slope(self, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """The losses, and their gradient in `coordinates` in closed form. Autograd is not involved."""
        weights, share = self.weights(coordinates), -1 / coordinates.shape[1]
        overlap, energy, pullback = self.design.moments(weights)
        inverse = inverse_length(energy)
        scaled = inverse * (share * self.scale.unsqueeze(-1))
        terms = overlap * scaled
        loss, slope = terms.sum(-1, keepdim=True), pullback(scaled, (terms * inverse).mul_(inverse).neg_())
        if self.prior is not None:
            length = torch.linalg.vector_norm(weights, dim=-1, keepdim=True)
            size = torch.linalg.vector_norm(coordinates, dim=-1, keepdim=True)
            # The numerator grows in proportion to v, so it is its own gradient's inner product with v.
            rise = (slope * length + weights * (loss / length)) @ self.prior.basis.squeeze(0) + share * self.prior.pull
            direction = coordinates / size
            loss = (rise * direction).sum(-1, keepdim=True)
            slope = (rise - loss * direction) / size
        return loss.sum((1, 2)), slope

    def weights(self, coordinates: Tensor) -> Tensor:
        """The weights on the design's inputs; without a prior, the coordinates themselves."""
        return coordinates if self.prior is None else coordinates @ self.prior.basis.squeeze(0).mT

    def start(self) -> Tensor:
        """The coordinates that would be best if the inputs were white."""
        correlation = self.design.correlation() * self.scale.unsqueeze(-1)
        return correlation if self.prior is None else correlation @ self.prior.basis + self.prior.pull

    def select(self, models: Tensor) -> "MeanCosineLoss":
        """The loss of the given members of the batch."""
        prior = None if self.prior is None else Prior(*(members(each, models) for each in self.prior))
        return MeanCosineLoss(self.design.select(models), self.scale[models], prior)


def inverse_length(energy: Tensor) -> Tensor:
    """1 / |S_t|, and zero in a period whose energy is only the rounding error of the others."""
    noise = energy.mean(-1, keepdim=True) * (100 * torch.finfo(energy.dtype).eps) ** 2
    return torch.where(energy > noise, energy.rsqrt(), noise * 0)  # an overflow still shows, as NaN


class _Differentiable(torch.autograd.Function):
    """Hands the closed-form gradient to autograd."""

    @staticmethod
    def forward(context: Any, coordinates: Tensor, loss: MeanCosineLoss) -> Tensor:
        values, slope = loss.with_slope(coordinates)
        context.save_for_backward(slope)
        return values

    @staticmethod
    @once_differentiable
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None]:
        return context.saved_tensors[0] * outer.view(-1, 1, 1), None
