"""The Stiefel manifold: matrices with orthonormal columns."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*torch.jit.script.*")  # geoopt scripts its helpers on import
    import geoopt

CanonicalStiefel = geoopt.CanonicalStiefel
ManifoldParameter = geoopt.ManifoldParameter

_OFF_THE_MANIFOLD = 0.01  # float32 drifts by about 1e-5; a retraction that overflowed is off by about 1


class CholeskyStiefel(geoopt.EuclideanStiefel):
    """geoopt's Euclidean Stiefel manifold, with the same QR retraction computed by Cholesky.

    For a tangent step U, (A + U)ᵀ(A + U) = I + UᵀU is well conditioned, so the Cholesky route is as accurate as
    Householder's. It batches better, and never makes a GPU wait for the host.
    """

    name = "Stiefel(cholesky)"

    def proju(self, x: Tensor, u: Tensor) -> Tensor:
        overlap = x.mT @ u
        return torch.sub(u, x @ (overlap + overlap.mT), alpha=0.5)

    egrad2rgrad = proju

    def retr(self, x: Tensor, u: Tensor) -> Tensor:
        moved = x + u
        lower = torch.linalg.cholesky_ex(moved.mT @ moved).L
        return torch.linalg.solve_triangular(lower.mT, moved, upper=True, left=False)


class ManifoldModule(nn.Module):
    """A module whose parameters stay on their manifolds when they are replaced, as by `load_state_dict(assign=True)`.

    PyTorch would leave a plain Parameter, which geoopt's optimisers then step as a Euclidean one.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        if type(value) is nn.Parameter and isinstance(before := getattr(self, name, None), ManifoldParameter):
            value = ManifoldParameter(value.data, before.manifold, value.requires_grad)
        super().__setattr__(name, value)


def constrained(model: nn.Module) -> list[Any]:
    """The parameters of `model` that lie on a manifold."""
    return [parameter for parameter in model.parameters() if isinstance(parameter, ManifoldParameter)]


def is_orthonormal(parameter: Tensor) -> bool:
    """Whether `parameter` is held on a Stiefel manifold, under any metric."""
    return isinstance(parameter, ManifoldParameter) and isinstance(parameter.manifold, geoopt.Stiefel)


@torch.no_grad()
def place_on(manifold: geoopt.Manifold, model: nn.Module) -> None:
    """Move the model's manifold parameters to `manifold`. Between Stiefel metrics, no value changes."""
    for point in constrained(model):
        if not (isinstance(manifold, geoopt.Stiefel) and is_orthonormal(point)):
            point.copy_(manifold.projx(point))
        point.manifold = manifold


def orthonormality_error(a: Tensor) -> Tensor:
    """max |AᵀA - I| for each matrix of a (..., inputs, factors) tensor."""
    identity = torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)
    return (a.mT @ a - identity).abs().amax((-2, -1))


@torch.no_grad()
def is_intact(model: nn.Module) -> bool:
    """Whether the model is finite and on its manifold. Some LAPACKs answer an overflow with zeros, and not NaN."""
    return all(
        (orthonormality_error(point) < _OFF_THE_MANIFOLD if is_orthonormal(point) else point.isfinite()).all()
        for point in model.parameters()
    )
