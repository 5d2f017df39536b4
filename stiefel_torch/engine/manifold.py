"""The Stiefel manifold: matrices with orthonormal columns."""

import warnings

import torch
from torch import Tensor

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*torch.jit.script.*")  # geoopt scripts its helpers on import
    import geoopt

ManifoldParameter = geoopt.ManifoldParameter
RiemannianAdam = geoopt.optim.RiemannianAdam


class CholeskyStiefel(geoopt.EuclideanStiefel):
    """geoopt's Euclidean Stiefel manifold, with the same QR retraction computed by Cholesky.

    For a tangent step U, (A + U)ᵀ(A + U) = I + UᵀU is well conditioned, so the Cholesky route is as accurate as
    Householder's. It batches better, and never makes a GPU wait for the host.
    """

    name = "Stiefel(cholesky)"

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        overlap = x.mT @ u
        return torch.sub(u, ((overlap + overlap.mT) @ x.mT).mT, alpha=0.5)

    egrad2rgrad = proju

    def retr(self, x: Tensor, u: Tensor) -> Tensor:
        moved = x + u
        lower = torch.linalg.cholesky_ex(moved.mT @ moved).L
        return torch.linalg.solve_triangular(lower.mT, moved, upper=True, left=False)


def orthonormality_error(a: Tensor) -> Tensor:
    """max |AᵀA - I| for each matrix of a (..., inputs, factors) tensor."""
    identity = torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)
    return (a.mT @ a - identity).abs().amax((-2, -1))
