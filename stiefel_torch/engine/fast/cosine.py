"""A faster form of `losses.cosine` for a linear model.

A period's cosine needs only <S, y> and <S, S>, for scores S and a target y of length one. A *design* holds the inputs
and targets in a form that gives those two quickly, and that carries a gradient back to the weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from stiefel_torch.maths.cross_section import reciprocal

_ROUNDING = 100  # machine epsilons of the typical score's length: what an FFT may leave where the truth is zero


class InnerProducts(NamedTuple):
    """`overlap` <S, y> and `squares` <S, S>, each (models, outputs, periods).

    `backward(p, q)` is the gradient in the weights of Σ p·overlap + q·squares / 2. It may be called once.
    """

    overlap: Tensor
    squares: Tensor
    backward: Callable[[Tensor, Tensor], Tensor]


class Design(Protocol):
    """The inputs and targets of a linear model, whose weights are (models, outputs, inputs)."""

    @property
    def periods(self) -> int:
        """How many periods are predicted."""

    def inner_products(self, weights: Tensor) -> InnerProducts:
        """All that a cosine needs."""

    def by_period(self, values: Tensor) -> Tensor:
        """`values` (periods,), shaped to multiply the inner products."""

    def correlation(self) -> Tensor:
        """(outputs, inputs): each input's cosine with the target, summed over periods, if all were equally large."""


@dataclass(frozen=True)
class GramDesign:
    """A feature table, in which each period is an output with weights of its own.

    Attributes:
        gram: Each period's XᵀX, (periods, inputs, inputs).
        cross: Each period's Xᵀy / |y|, (periods, inputs).
    """

    gram: Tensor
    cross: Tensor

    @property
    def periods(self) -> int:
        return len(self.gram)

    def inner_products(self, weights: Tensor) -> InnerProducts:
        gram_weights = (weights.unsqueeze(-2) @ self.gram).squeeze(-2)
        overlap = (weights * self.cross).sum(-1, keepdim=True)
        squares = (weights * gram_weights).sum(-1, keepdim=True)
        return InnerProducts(overlap, squares, lambda p, q: p * self.cross + q * gram_weights)

    def by_period(self, values: Tensor) -> Tensor:
        return values[:, None]

    def correlation(self) -> Tensor:
        variance = self.gram.diagonal(dim1=-2, dim2=-1).mean(-1, keepdim=True)
        return self.cross * reciprocal(variance.sqrt())


@dataclass(frozen=True)
class FastCosine:
    """Each output's loss: minus `scale` · Σ_t <S_t, y_t> / |S_t|.

    A target y_t of length one makes that term a cosine, and another length weighs the period.

    Attributes:
        design: The inputs and targets.
        scale: (outputs, 1): one over the number of periods, times any weight that the output should have.
    """

    design: Design
    scale: Tensor

    def __call__(self, weights: Tensor, periods: Tensor | None = None) -> Tensor:
        """The losses (models, outputs) of `weights` (models, outputs, inputs), on a batch of `periods` or on all."""
        return _KnownGradient.apply(weights, self, periods)

    def with_gradient(self, weights: Tensor, periods: Tensor | None) -> tuple[Tensor, Tensor]:
        """The losses, and their gradients in the weights.

        A period's term is c · overlap / √squares. Its derivative is c / √squares in the overlap, and
        -term / (2 · squares) in the squares.
        """
        overlap, squares, backward = self.design.inner_products(weights)
        inverse = inverse_length(squares)
        by_overlap = -self.scale * inverse
        if periods is not None:
            in_batch = torch.zeros(self.design.periods).index_fill_(0, periods, self.design.periods / len(periods))
            by_overlap = by_overlap * self.design.by_period(in_batch.to(weights))
        terms = overlap * by_overlap
        return terms.sum(-1), backward(by_overlap, -terms * inverse * inverse)

    def correlation(self) -> Tensor:
        """Each input's mean cosine with the target: the best weights (outputs, inputs), if the inputs were white."""
        return self.design.correlation() * self.scale


def inverse_length(squares: Tensor) -> Tensor:
    """1 / |S| from <S, S> (..., periods), and zero in a period that holds only the others' rounding error."""
    rounding = squares.mean(-1, keepdim=True) * (_ROUNDING * torch.finfo(squares.dtype).eps) ** 2
    inverse = squares.rsqrt().masked_fill_(squares <= rounding, 0)
    return inverse + 0 * rounding  # an overflow must show, and zero times infinity is NaN


class _KnownGradient(torch.autograd.Function):
    """Hands `FastCosine.with_gradient` to autograd."""

    @staticmethod
    def forward(context: Any, weights: Tensor, cosine: FastCosine, periods: Tensor | None) -> Tensor:
        losses, context.gradient = cosine.with_gradient(weights, periods)
        return losses

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        if torch.is_grad_enabled():  # only under create_graph=True
            raise NotImplementedError(
                "this loss has first derivatives only; for higher ones, pass a torch function as `loss`"
            )
        return context.gradient * outer.unsqueeze(-1), None, None
