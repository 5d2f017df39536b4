"""The mean cosine from a design's inner products, which is the fast way to train on it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from stiefel_torch.engine.design import Design

_ROUNDING = 100  # machine epsilons of the typical prediction's length: what an FFT may leave where the truth is zero


def inverse_length(squares: Tensor) -> Tensor:
    """1 / |S_t| from <S_t, S_t> (..., periods), and zero in a period that has only the others' rounding error."""
    noise = squares.detach().mean(-1, keepdim=True) * (_ROUNDING * torch.finfo(squares.dtype).eps) ** 2
    return squares.where(squares > noise, torch.inf).rsqrt().add(noise, alpha=0)  # so an overflow shows, as NaN


@dataclass(frozen=True)
class MeanCosine:
    """Each head's loss: minus `scale` · Σ_t <S_t, y_t> / |S_t|.

    A target y_t of length one makes that term a cosine, and another length weighs the period. `scale` (batch, heads)
    is one over the number of periods, times any weight that a head should have.
    """

    design: Design
    scale: Tensor

    def with_gradient(self, weights: Tensor, periods: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The losses (batch, heads) of `weights` (batch, heads, inputs), and their gradients, on all or some periods.

        A period's term is c · overlap / √squares. Its derivative is c / √squares in the overlap, and
        -term / (2 · squares) in the squares; the design carries both back to the weights.
        """
        overlap, squares, backward = self.design.inner_products(weights)
        inverse = inverse_length(squares)
        by_overlap = inverse * -self.scale.unsqueeze(-1)
        if periods is not None:
            by_overlap = by_overlap * self.design.counted(periods)
        terms = overlap * by_overlap
        return terms.sum(-1), backward(by_overlap, (terms * inverse).mul_(inverse).neg_())

    def correlation(self) -> Tensor:
        """Each input's mean cosine with the target: the best weights, if the inputs were white."""
        return self.design.correlation() * self.scale.unsqueeze(-1)

    def select(self, models: Tensor) -> "MeanCosine":
        """The loss of some models of the batch."""
        return MeanCosine(self.design.select(models), self.scale[models])
