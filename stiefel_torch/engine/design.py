"""What the loss needs from data, and the design that supplies it from Gram matrices."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from torch import Tensor

from stiefel_torch.engine.blocks import inverse_root


class Moments(NamedTuple):
    """For predictions S and targets y: overlap <S, y> and energy |S|², each (batch, heads, periods).

    `pullback(p, q)` is the gradient in the weights of Σ p·overlap + q·energy / 2. It may be called once.
    """

    overlap: Tensor
    energy: Tensor
    pullback: Callable[[Tensor, Tensor], Tensor]


def members(values: Tensor, models: Tensor) -> Tensor:
    """Some members of a batch. Data with a batch of one are shared by all the models."""
    return values if len(values) == 1 else values[models]


class Design(Protocol):
    """Turns weights (batch, heads, inputs) into each period's moments."""

    def moments(self, weights: Tensor) -> Moments: ...

    def correlation(self) -> Tensor:
        """Each input's cosine with the target, summed over periods, if all inputs were equally large."""
        ...

    def select(self, models: Tensor) -> "Design":
        """The design of the given members of the batch."""
        ...


@dataclass(frozen=True)
class GramDesign:
    """A feature table with one head for each period.

    `gram` (batch, heads, inputs, inputs) holds XᵀX, and `cross` (batch, heads, inputs) holds Xᵀy / |y|.
    """

    gram: Tensor
    cross: Tensor

    def moments(self, weights: Tensor) -> Moments:
        spread = (weights.unsqueeze(-2) @ self.gram).squeeze(-2)
        overlap = (weights * self.cross).sum(-1, keepdim=True)
        energy = (weights * spread).sum(-1, keepdim=True)
        return Moments(overlap, energy, lambda p, q: p * self.cross + q * spread)

    def correlation(self) -> Tensor:
        size = self.gram.diagonal(dim1=-2, dim2=-1).mean(-1, keepdim=True)
        return self.cross * inverse_root(size)

    def select(self, models: Tensor) -> "GramDesign":
        return GramDesign(members(self.gram, models), members(self.cross, models))
