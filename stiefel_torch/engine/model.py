"""The parameters: A on the Stiefel manifold, and beta."""

from typing import Self

import torch
from torch import Tensor, nn

from stiefel_torch.engine.manifold import CholeskyStiefel, ManifoldModule, ManifoldParameter

_STIEFEL = CholeskyStiefel()


class FactorModel(ManifoldModule):
    """A batch of models. `A` is (batch, inputs, factors), orthonormal; `beta` is (batch, factors, heads).

    A head is whatever has a beta of its own: a horizon, or a period of a ranking table.

    Example:
        >>> model = FactorModel.random(inputs=250, factors=10)
        >>> model().shape  # A·beta for each model and head
        torch.Size([1, 1, 250])
    """

    def __init__(self, a: Tensor, beta: Tensor) -> None:
        super().__init__()
        self.A = ManifoldParameter(a.mT.contiguous().mT, manifold=_STIEFEL)  # by column, its products are twice as fast
        self.beta = nn.Parameter(beta)

    @classmethod
    def random(
        cls, inputs: int, factors: int, heads: int = 1, seed: int = 0, dtype: torch.dtype = torch.float32
    ) -> Self:
        """One model with a uniform A and unit betas, drawn without touching torch's global generator."""
        generator = torch.Generator().manual_seed(seed)
        a = torch.linalg.qr(torch.randn(1, inputs, factors, generator=generator, dtype=dtype)).Q
        beta = torch.randn(1, factors, heads, generator=generator, dtype=dtype)
        return cls(a, unit(beta, dim=-2))

    @classmethod
    def nearest(cls, weights: Tensor, factors: int) -> Self:
        """The models of rank `factors` that come closest to the directions of `weights` (batch, heads, inputs)."""
        a = leading_directions(unit(weights), factors)
        return cls(a, unit(a.mT @ weights.mT, dim=-2))

    def forward(self) -> Tensor:
        """Each head's weights A·beta: (batch, heads, inputs)."""
        return self.beta.mT @ self.A.mT

    def set_gradients(self, gradient: Tensor) -> None:
        """Set A's and beta's gradients from the one in `forward`'s result, as autograd would, but faster."""
        self.A.grad, self.beta.grad = torch.bmm(self.beta, gradient).mT, torch.bmm(gradient, self.A).mT


def unit(values: Tensor, dim: int = -1) -> Tensor:
    """`values` scaled to length one along `dim`. Zero vectors stay zero."""
    return values / torch.linalg.vector_norm(values, dim=dim, keepdim=True).clamp_min(torch.finfo(values.dtype).tiny)


def leading_directions(weights: Tensor, factors: int) -> Tensor:
    """Orthonormal (..., inputs, factors): the leading singular directions of (..., heads, inputs), then fillers."""
    columns = weights.mT
    if weights.shape[-2] > 1:
        columns = torch.linalg.svd(columns, full_matrices=False).U[..., :factors]
    # Householder's QR completes zero columns to an orthonormal set, with no random draw.
    return torch.linalg.qr(nn.functional.pad(columns, (0, factors - columns.shape[-1]))).Q
