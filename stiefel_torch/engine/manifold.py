"""The Stiefel manifold: matrices with orthonormal columns."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from stiefel_torch.config.training import MANIFOLDS, TrainingSettings
from stiefel_torch.errors import StiefelError

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", message=".*torch.jit.script.*")  # geoopt scripts its helpers on import
    import geoopt

CanonicalStiefel = geoopt.CanonicalStiefel
ManifoldParameter = geoopt.ManifoldParameter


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


class ManifoldModule(nn.Module):
    """A module whose parameters stay on their manifolds under `load_state_dict(assign=True)`.

    PyTorch would replace each with a plain Parameter, which geoopt's optimisers then step as a Euclidean one.
    """

    def _load_from_state_dict(self, *arguments: Any, **keywords: Any) -> None:
        before: dict[str, Any] = dict(self.named_parameters(recurse=False))
        super()._load_from_state_dict(*arguments, **keywords)
        for name, loaded in dict(self.named_parameters(recurse=False)).items():
            if isinstance(before[name], ManifoldParameter) and not isinstance(loaded, ManifoldParameter):
                setattr(self, name, ManifoldParameter(loaded.data, before[name].manifold, loaded.requires_grad))


def manifold_for(settings: TrainingSettings, own: geoopt.Manifold | None = None) -> geoopt.Manifold:
    """The user's `own` manifold, or else the one that the settings name."""
    if own is not None and not isinstance(own, geoopt.Manifold):
        raise StiefelError(f"manifold cannot be {own!r}: expected an instance such as geoopt.CanonicalStiefel()")
    return MANIFOLDS[settings.manifold]() if own is None else own


def constrained(model: nn.Module) -> list[Any]:
    """The parameters of `model` that lie on a manifold."""
    return [each for each in model.parameters() if isinstance(each, ManifoldParameter)]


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
