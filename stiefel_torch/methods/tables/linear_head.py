"""The linear head on a table: one A on the Stiefel manifold for all the periods, and a beta for each."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import MOST_PERIODS, Stocks
from stiefel_torch.engine.canonical import canonical_form
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.fast.cosine import FastCosine, GramDesign
from stiefel_torch.engine.fast.objective import LinearObjective
from stiefel_torch.engine.fit import fit
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.inputs.features import Features, demeaned, ranked
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.ridge import NormalEquations, pooled
from stiefel_torch.methods.ensemble.examples import BLOCKS
from stiefel_torch.methods.factors import CLEAR_SKILL, Factors, leading_factors
from stiefel_torch.methods.tables.base import Sample, Samples, TrainingData
from stiefel_torch.methods.tables.ridge import cross_validated_ridge, rank_equations


class PeriodBetas(NamedTuple):
    """What each factor has paid, period by period.

    Attributes:
        a: (features, factors), orthonormal, with the largest factor first.
        beta: (factors, periods).
        share: Each period's share of the rows.
        forecast: The beta that is expected of the next period.
    """

    a: np.ndarray
    beta: np.ndarray
    share: np.ndarray
    forecast: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        """(factors, periods), whose product with its transpose is the covariance of beta around the forecast."""
        return (self.beta - self.forecast[:, None]) * np.sqrt(self.share)


@dataclass(frozen=True)
class LinearHead:
    """X·A·beta for the forecast beta. Without guide rows, a pooled ridge adds what the factors leave out.

    It `has_skill` if that ridge clearly did better than chance on the periods that it held out.
    """

    betas: PeriodBetas
    ridge: np.ndarray
    ridge_share: float
    has_skill: bool

    @classmethod
    def fit(cls, data: TrainingData, config: RankConfig) -> Self:
        betas = period_betas(learn_a(data.history, config), data.history, config.stiefel.shrinkage)
        ridge, _, cosines = cross_validated_ridge(data)
        error = cosines.std() * np.sqrt((data.gap + 1) / max(len(cosines) - 1, 1))  # labels that overlap count once
        return cls(betas, ridge, config.stiefel.ridge_share, bool(cosines.mean() > CLEAR_SKILL * error))

    def expected(self, stocks: Stocks) -> np.ndarray:
        """The ranks that guide rows then correct."""
        return ranked(stocks) @ (self.betas.a @ self.betas.forecast)

    def weights(self, stocks: Stocks) -> np.ndarray:
        """Those of the forecast on these stocks' ranked features. The ridge's scores get the spread of the factors'."""
        spread = self.expected(stocks).std() / ((ranked(stocks) @ self.ridge).std() or 1.0)
        return (1 - self.ridge_share) * (self.betas.a @ self.betas.forecast) + self.ridge_share * spread * self.ridge

    def factors(self) -> Factors:
        """A period's score has the gradient A·beta, so these are A's columns. Blocks of periods stand for models."""
        a, beta, _, forecast = self.betas
        blocks = np.array_split(beta.T, min(BLOCKS, beta.shape[1]))
        features, count = a.shape

        def betas_of(some: list[int]) -> np.ndarray:
            return np.vstack([blocks[block] for block in some])

        basis = leading_factors(a, betas_of, len(blocks), np.eye(count), forecast, count, self.has_skill)
        return Factors(basis, np.zeros(features), np.eye(features))


def learn_a(history: Samples, config: RankConfig) -> np.ndarray:
    """The orthonormal A that maximises Σ_t share_t · cos(X_t A β_t, y_t), for ranked features X and ranked returns y.

    The cosine's |X w|² is taken as wᵀ(XᵀX + shrinkage · rows · I)w, so a period's best w in any span is its ridge
    solution there. Training starts from the leading directions of the periods' own ridge solutions. In a long table,
    blocks of consecutive periods share a beta, so that memory does not grow as periods · features².
    """
    blocks = np.array_split(np.array(history, object), min(len(history), MOST_PERIODS))
    parts = [_shrunk_equations(first, config.stiefel.shrinkage, *rest) for first, *rest in blocks]
    gram, cross, ridges = (torch.stack(tensors) for tensors in zip(*parts, strict=True))
    periods, features = cross.shape
    factors = min(config.factors, periods, features)
    if not cross.any():  # as when no feature has a value yet
        return np.eye(features, factors, dtype=np.float32)

    if config.training.init == "random":
        model = FactorModel.random(features, factors, periods, config.seed)
    else:
        model = FactorModel.nearest(ridges[None], factors)
    device = choose_device(config.device, gram.numel())
    rows = np.array([sum(len(sample.rows) for sample in block) for block in blocks])
    share = torch.tensor(rows / rows.sum(), dtype=torch.float32, device=device)
    cosine = FastCosine(GramDesign(gram.to(device), cross.to(device)), scale=share[:, None])
    fit(model.to(device), LinearObjective(cosine), config.training, config.seed)
    return model.A.detach()[0].cpu().numpy()


def period_betas(a: np.ndarray, history: Samples, shrinkage: float, features: Features = ranked) -> PeriodBetas:
    """Each period's ridge solution within the span of `a`, since a cosine leaves a beta's length open."""
    share = np.array([len(sample.rows) for sample in history], float)
    share /= share.sum()
    by_period = [
        NormalEquations.of(demeaned((features(sample.stocks) @ a)[sample.rows]), sample.ranks) for sample in history
    ]
    beta = np.stack([equations.ridge(shrinkage * equations.rows) for equations in by_period], 1)
    covariance = pooled(by_period).per_row().gram + shrinkage * np.eye(a.shape[1])
    forecast = a @ forecast_beta(beta, share, covariance)
    canonical = canonical_form(torch.from_numpy(a @ beta).T, a.shape[1])
    return PeriodBetas(canonical.a.numpy(), canonical.beta.numpy(), share, forecast @ canonical.a.numpy())


def forecast_beta(beta: np.ndarray, share: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The mean of past betas (factors, periods), shrunk most where the factors have mattered least.

    Turn the factors, whose `covariance` is given, so that both they and their betas are uncorrelated. Each mean is
    then scaled by its beta's root mean square over the largest one's: small factors owe most to sampling noise.
    """
    root = np.linalg.cholesky(covariance).T
    whitened = root @ beta
    axes, sizes, _ = np.linalg.svd(whitened * np.sqrt(share), full_matrices=False)
    means = whitened @ share @ axes
    return np.linalg.solve(root, axes @ (means * sizes / (sizes[0] or 1.0)))


@shared
def _shrunk_equations(first: Sample, shrinkage: float, *rest: Sample) -> tuple[torch.Tensor, ...]:
    """For one row of a block of periods: XᵀX + shrinkage · I, Xᵀy, and the ridge solution."""
    equations = pooled(map(rank_equations, (first, *rest))).per_row()
    gram = equations.gram + shrinkage * np.eye(len(equations.gram))
    return tuple(torch.from_numpy(part).float() for part in (gram, equations.cross, equations.ridge(shrinkage)))
