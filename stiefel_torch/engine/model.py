"""The model: inputs go through A to a few factors, and a head turns those into a score."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from stiefel_torch.engine.canonical import leading_directions
from stiefel_torch.engine.heads import NetworkHead, UserHead, Whitening
from stiefel_torch.engine.manifold import CholeskyStiefel, ManifoldModule, ManifoldParameter
from stiefel_torch.maths.cross_section import unit


class FactorModel(ManifoldModule):
    """score = betaᵀ z, for the factors z = Aᵀ x. A `network` adds to that, and a `whitening` first standardises x.

    Both parameters have a leading axis of models: one, or the several of an ensemble. An output is whatever has a beta
    of its own, such as a horizon.

    Args:
        a: A, (models, inputs, factors), with orthonormal columns.
        beta: (models, factors, outputs).

    Example:
        >>> model = FactorModel.random(inputs=250, factors=10)
        >>> model().shape  # A·beta for each model and output
        torch.Size([1, 1, 250])
    """

    def __init__(
        self,
        a: Tensor,
        beta: Tensor,
        network: NetworkHead | UserHead | None = None,
        whitening: Whitening | None = None,
    ) -> None:
        super().__init__()
        self.A = ManifoldParameter(a.contiguous(), manifold=CholeskyStiefel())
        self.beta = nn.Parameter(beta.contiguous())
        self.network = network
        self.whitening = whitening

    def forward(self) -> Tensor:
        """A·beta, the linear weights on the inputs: (models, outputs, inputs)."""
        return torch.bmm(self.A, self.beta).mT

    def factors(self, inputs: Tensor) -> Tensor:
        """From inputs (periods, inputs, stocks), or each model's own, to (models, periods, factors, stocks)."""
        loadings = self.A.mT[:, None]
        return loadings @ inputs if self.whitening is None else self.whitening(loadings, inputs)

    def head(self, factors: Tensor) -> Tensor:
        """From factors to scores (models, periods, outputs, stocks)."""
        scores = self.beta.mT[:, None] @ factors
        return scores if self.network is None else scores + self.network(factors)

    def score(self, inputs: Tensor) -> Tensor:
        """From inputs to scores."""
        return self.head(self.factors(inputs))

    @classmethod
    def random(
        cls, inputs: int, factors: int, heads: int = 1, seed: int = 0, dtype: torch.dtype = torch.float32
    ) -> Self:
        """One model with a uniform A and a unit beta for each of `heads` outputs. Torch's global seed is left alone."""
        generator = torch.Generator().manual_seed(seed)
        a = torch.linalg.qr(torch.randn(1, inputs, factors, generator=generator, dtype=dtype)).Q
        beta = torch.randn(1, factors, heads, generator=generator, dtype=dtype)
        return cls(a, normalize(beta, dim=1))

    @classmethod
    def nearest(cls, weights: Tensor, factors: int) -> Self:
        """The models of rank `factors` that come closest to the directions of `weights` (models, outputs, inputs)."""
        directions = unit(weights)
        a = leading_directions(directions, factors)
        return cls(a, normalize(a.mT @ directions.mT, dim=1))
