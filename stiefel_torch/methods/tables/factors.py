"""A on the Stiefel manifold, shared by all the periods, with a beta for each."""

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
from stiefel_torch.inputs.features import Features, ranked
from stiefel_torch.inputs.memory import remembered_lately
from stiefel_torch.methods.tables.base import MOST_PERIODS, Sample, Samples
from stiefel_torch.methods.tables.gram import NormalEquations, centred, rank_equations, total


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


def learn_loadings(history: Samples, config: RankConfig) -> np.ndarray:
    """The orthonormal A that maximises Σ_t share_t · cos(X_t A β_t, y_t), for ranked features X and ranked returns y.

    The cosine's |X w|² is taken as wᵀ(XᵀX + shrinkage · rows · I)w, so a period's best w in any span is its ridge
    solution there. Training starts from the leading directions of the periods' own ridge solutions. In a long table,
    blocks of consecutive periods share a beta, so that memory does not grow as periods · features².
    """
    blocks = np.array_split(np.array(history, object), min(len(history), MOST_PERIODS))
    shrinkage = config.stiefel.shrinkage
    parts = [
        _one_period(block[0], shrinkage) if len(block) == 1 else _per_row(total(map(rank_equations, block)), shrinkage)
        for block in blocks
    ]
    gram, cross, alone = (torch.stack(each)[None] for each in zip(*parts, strict=True))
    rows = np.array([sum(len(sample.rows) for sample in block) for block in blocks])
    _, periods, features = cross.shape
    factors = min(config.factors, periods, features)
    if not cross.any():  # as when no feature has a value yet
        return np.eye(features, factors, dtype=np.float32)

    if config.training.init == "random":
        model = FactorModel.random(features, factors, periods, config.seed)
    else:
        model = FactorModel.nearest(alone, factors)
    device = choose_device(config.device, gram.numel())
    share = torch.tensor(rows / rows.sum(), dtype=torch.float32, device=device)[None]
    loss = Objective(MeanCosine(GramDesign(gram.to(device), cross.to(device)), share))
    if train_factors(model.to(device), loss, [config.training], seed=config.seed)[0].reason == "not finite":
        raise StiefelError(f"the loss is not a number; lower training.learning_rate ({config.training.learning_rate})")
    return model.A.detach()[0].cpu().numpy()


def factors_within(a: np.ndarray, history: Samples, shrinkage: float, features: Features = ranked) -> PeriodFactors:
    """Each period's ridge solution within the span of `a`, since a cosine leaves a beta's length open."""
    share = np.array([len(sample.rows) for sample in history], float)
    share /= share.sum()
    covariances, crosses = [], []
    for sample in history:
        exposures = centred((features(sample.stocks) @ a)[sample.rows])
        covariances.append(exposures.T @ exposures / len(exposures) + shrinkage * np.eye(a.shape[1]))
        crosses.append(sample.ranks @ exposures / len(exposures))
    beta = np.linalg.solve(covariances, np.array(crosses)[..., None])[..., 0]
    canonical = canonical_form(torch.from_numpy(beta @ a.T), a.shape[1])
    forecast = a @ forecast_beta(beta.T, share, np.tensordot(share, covariances, 1))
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


def _per_row(equations: NormalEquations, shrinkage: float) -> tuple[torch.Tensor, ...]:
    """XᵀX + shrinkage · I and Xᵀy, for one row; then the ridge solution."""
    each = NormalEquations(equations.gram / equations.rows, equations.cross / equations.rows, 1)
    parts = each.gram + shrinkage * np.eye(len(each.gram)), each.cross, each.ridge(shrinkage)
    return tuple(torch.from_numpy(part).float() for part in parts)


@remembered_lately
def _one_period(sample: Sample, shrinkage: float) -> tuple[torch.Tensor, ...]:
    return _per_row(rank_equations(sample), shrinkage)
