"""A network before training."""

import torch

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.heads import FactorNetwork
from stiefel_torch.methods.network_ridge import RidgeFit

# These were chosen on the training years of three markets; see docs/bars.md.
_UNITS = 32
_DAMPING = 2.0  # whitening leaves alone the directions with less than this many inputs' worth of variance
_LINEAR_SIZE, _BIAS_SIZE, _OUTPUT_SIZE = 0.5, 0.5, 0.2


def starting_network(ridge: RidgeFit, settings: ModelSettings) -> FactorNetwork:
    """A member for each fold, in float64. Its first factors and its beta give that fold's ridge; the rest is random."""
    generator = torch.Generator().manual_seed(settings.seed)
    members, heads, inputs = ridge.by_fold.shape
    factors, units = min(settings.factors, inputs), 0 if settings.head == "linear" else _UNITS

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(members, *shape, generator=generator, dtype=torch.float64)

    eigenvalues, vectors = torch.linalg.eigh(ridge.correlation)
    gains = (eigenvalues + _DAMPING).rsqrt()
    gains /= (eigenvalues * gains.square()).mean().sqrt().clamp_min(1e-3)  # so that a factor's variance is about one
    linear = (vectors / gains) @ vectors.T @ ridge.by_fold.mT
    if settings.training.init == "random":
        linear = normal(inputs, heads) / inputs**0.5
    a = torch.linalg.qr(torch.cat([linear, normal(inputs, factors)], -1)[..., :factors]).Q.contiguous()
    return FactorNetwork(
        {
            "centre": ridge.centre,
            "whitening": (vectors * gains) @ vectors.T * ridge.scale,
            "A": a,
            "beta": _LINEAR_SIZE * a.mT @ linear,
            "hidden": normal(factors, units) / factors**0.5,
            "bias": _BIAS_SIZE * normal(units, 1),
            "output": _OUTPUT_SIZE * normal(units, heads),
        }
    )
