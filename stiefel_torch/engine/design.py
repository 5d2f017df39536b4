"""A design turns weights into predictions. This file has the contract, and the design for feature tables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from stiefel_torch.engine.blocks import inverse_root


class InnerProducts(NamedTuple):
    """For predictions S and targets y: `overlap` <S, y> and `squares` <S, S>, each (batch, heads, periods).

    `backward(p, q)` is the gradient in the weights of Σ p·overlap + q·squares / 2. It may be called once.
    """

    overlap: Tensor
    squares: Tensor
    backward: Callable[[Tensor, Tensor], Tensor]


class Design(Protocol):
    """The inputs and targets of a batch of models, whose weights are (batch, heads, inputs)."""

    @property
    def periods(self) -> int:
        """How many periods are predicted."""

    def inner_products(self, weights: Tensor) -> InnerProducts:
        """All that a cosine needs, without keeping the predictions."""

    def predictions(self, weights: Tensor) -> Tensor:
        """(targets, periods, stocks) from one model's weights (heads, inputs), with autograd."""

    def counted(self, periods: Tensor) -> Tensor:
        """A factor for the inner products: zero outside `periods`, with a mean of one over all periods."""

    def correlation(self) -> Tensor:
        """Each input's cosine with the target, summed over periods, if all inputs were equally large."""

    def select(self, models: Tensor) -> "Design":
        """The design of some models of the batch."""


def of_models(values: Tensor, models: Tensor) -> Tensor:
    """The entries of some models of a batch. Data with a batch of one are shared by all the models."""
    return values if len(values) == 1 else values[models]


def indicator(periods: Tensor, count: int) -> Tensor:
    """(count,): zero outside `periods`, and a mean of one."""
    return torch.zeros(count).index_fill_(0, periods, count / len(periods))


@dataclass(frozen=True)
class GramDesign:
    """A feature table with one head for each period.

    Attributes:
        gram: XᵀX, (batch, periods, inputs, inputs).
        cross: Xᵀy / |y|, (batch, periods, inputs).
        rows: X itself, (periods, stocks, inputs) with zeros for padding. Only losses other than the cosine need it.
    """

    gram: Tensor
    cross: Tensor
    rows: Tensor | None = None

    @property
    def periods(self) -> int:
        return self.gram.shape[1]

    def inner_products(self, weights: Tensor) -> InnerProducts:
        gram_weights = (weights.unsqueeze(-2) @ self.gram).squeeze(-2)
        overlap = (weights * self.cross).sum(-1, keepdim=True)
        squares = (weights * gram_weights).sum(-1, keepdim=True)
        return InnerProducts(overlap, squares, lambda p, q: p * self.cross + q * gram_weights)

    def predictions(self, weights: Tensor) -> Tensor:
        if self.rows is None:
            raise ValueError("a GramDesign needs its rows for any loss but the cosine")
        return (self.rows @ weights.unsqueeze(-1)).squeeze(-1)[None]

    def counted(self, periods: Tensor) -> Tensor:
        return indicator(periods, self.periods).to(self.gram)[:, None]

    def correlation(self) -> Tensor:
        size = self.gram.diagonal(dim1=-2, dim2=-1).mean(-1, keepdim=True)
        return self.cross * inverse_root(size)

    def select(self, models: Tensor) -> "GramDesign":
        return GramDesign(of_models(self.gram, models), of_models(self.cross, models), self.rows)
