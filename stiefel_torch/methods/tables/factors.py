"""A on the Stiefel manifold, shared by all the periods, with a beta for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.engine.canonical import canonical_form
from stiefel_torch.engine.cosine import MeanCosine
from stiefel_torch.engine.design import GramDesign
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.factors import train_factors
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.objective import Objective
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.features import ranked
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.methods.tables.moments import Moments, rank_moments
from stiefel_torch.methods.tables.problem import Sample


class PeriodFactors(NamedTuple):
    """`a` (features, factors), orthonormal, largest factor first, and `beta` (factors, periods).

    `share` is each period's share of the rows, and `forecast` is the beta expected of the next period.
    """

    a: np.ndarray
    beta: np.ndarray
    share: np.ndarray
    forecast: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        """(factors, periods), whose product with its transpose is the covariance of beta around the forecast."""
        return (self.beta - self.forecast[:, None]) * np.sqrt(self.share)


def learn_factors(history: Sequence[Sample], config: RankConfig) -> PeriodFactors:
    """Maximise Σ_t share_t · cos(X_t A β_t, y_t), for ranked features X and centred ranks y.

    The cosine's |X w|² is taken as wᵀ(XᵀX + shrinkage · rows · I)w, so a period's best w in any span is its ridge
    solution there. Training starts from the leading directions of the periods' own ridge solutions.
    """
    parts = [_period(sample, config.stiefel.shrinkage) for sample in history]
    gram, cross, alone = (torch.stack(each)[None] for each in zip(*parts, strict=True))
    share = np.array([len(sample.rows) for sample in history], float)
    share /= share.sum()
    _, periods, features = cross.shape
    factors = min(config.factors, periods, features)

    if config.training.init == "random":
        model = FactorModel.random(features, factors, periods, config.seed)
    else:
        model = FactorModel.nearest(alone, factors)
    device = choose_device(config.device, gram.numel())
    scale = torch.tensor(share, dtype=torch.float32, device=device)[None]
    loss = Objective(MeanCosine(GramDesign(gram.to(device), cross.to(device)), scale))
    if train_factors(model.to(device), loss, [config.training])[0].reason == "not finite":
        raise StiefelError(f"the loss is not a number; lower training.learning_rate ({config.training.learning_rate})")

    # A cosine leaves each beta's length open. Least squares within A's span settles it.
    a = model.A.detach()[0].cpu()
    within = (a.T @ (gram[0] @ a)).double()
    beta = torch.linalg.solve(within, (cross[0] @ a).double())
    canonical = canonical_form(beta @ a.double().T, factors)
    forecast = a.numpy() @ forecast_beta(beta.numpy().T, share, np.tensordot(share, within.numpy(), 1))
    return PeriodFactors(canonical.a.numpy(), canonical.beta.numpy(), share, forecast @ canonical.a.numpy())


def forecast_beta(beta: np.ndarray, share: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The mean of past betas (factors, periods), shrunk most where the factors have mattered least.

    Turn the factors, whose `covariance` is given, so that both they and their betas are uncorrelated. Each mean is
    then scaled by its beta's root mean square over the largest one's: small factors owe most to sampling noise.
    """
    root = np.linalg.cholesky(covariance).T
    white = root @ beta
    axes, sizes, _ = np.linalg.svd(white * np.sqrt(share), full_matrices=False)
    return np.linalg.solve(root, axes @ (white @ share @ axes * sizes / (sizes[0] or 1.0)))


@remembered
def _period(sample: Sample, shrinkage: float) -> tuple[torch.Tensor, ...]:
    """Per row: XᵀX + shrinkage · I, and Xᵀy; then the ridge solution."""
    moments = rank_moments(sample, ranked)
    each = Moments(moments.gram / moments.rows, moments.cross / moments.rows, 1)
    parts = each.gram + shrinkage * np.eye(len(each.gram)), each.cross, each.ridge(shrinkage)
    return tuple(torch.from_numpy(part).float() for part in parts)
