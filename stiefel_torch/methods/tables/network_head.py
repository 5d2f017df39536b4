"""The network head on a table: the ensemble that bars use, on standardised features."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.inputs.features import Standardised
from stiefel_torch.maths.cross_section import cosine, demean
from stiefel_torch.methods.ensemble import models
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.fit import fit_ensemble
from stiefel_torch.methods.ensemble.objective import Candidate
from stiefel_torch.methods.tables.base import TrainingData
from stiefel_torch.methods.tables.linear_head import PeriodBetas, period_betas

_TRIAL_SHARE = 0.25  # of `training.steps`: enough to find an effect that a short table can show
_TRIAL_LEVEL = 0.001  # one-sided; the trial is repeated as the history grows, and a wrong network costs much
_LEAST_SKILL = 0.01  # the smallest scale of the scores, so that a fit with no skill still ranks


@dataclass(frozen=True)
class EnsembleHead:
    """An `ensemble` on `features`.

    Attributes:
        name: "network"; or "linear" if, under `head = "auto"`, its linear start did best on the held-out blocks.
        skill: Its mean cosine on those blocks.
        betas: What its leading directions have paid.
    """

    name: str
    features: Standardised
    ensemble: FactorModel
    skill: float
    betas: PeriodBetas

    @classmethod
    def fit(cls, data: TrainingData, config: RankConfig) -> Self:
        features = Standardised.like([sample.stocks for sample in data.history])
        examples = _examples(data, features, config)
        fitted = fit_ensemble(
            examples, config.training, head=config.stiefel.head, factors=config.factors, seed=config.seed
        )
        skill = max(_LEAST_SKILL, _cosines(examples, fitted.held_out).mean())
        a = _leading_directions(fitted.ensemble, min(config.factors, len(data.history)))
        betas = period_betas(a, data.history, config.stiefel.shrinkage, features)
        return cls(fitted.training["head"], features, fitted.ensemble, skill, betas)

    def expected(self, stocks: Stocks) -> np.ndarray:
        """The scores on the scale of the returns' ranks."""
        scores = models.mean_score(self.ensemble, torch.from_numpy(self.features(stocks)).T)[0]
        return self.skill * demean(scores.double().numpy())

    forecast = expected


def network_wins(data: TrainingData, config: RankConfig) -> bool:
    """Whether, on blocks of periods that they were not fitted on, a network beats a linear model beyond doubt."""
    examples = _examples(data, Standardised.like([sample.stocks for sample in data.history]), config)
    short = config.training.model_copy(update={"steps": math.ceil(_TRIAL_SHARE * config.training.steps)})
    candidates: list[Candidate] = []  # the first is the linear start
    best = fit_ensemble(examples, short, head="auto", factors=config.factors, seed=config.seed, watch=candidates.append)
    cosines = partial(_cosines, examples)
    lead = cosines(best.held_out) - cosines(candidates[0].held_out)
    independent = len(lead) / (data.gap + 1)
    standard_error = lead.std(ddof=1) / math.sqrt(independent)
    return bool(lead.mean() > stdtrit(independent - 1, 1 - _TRIAL_LEVEL) * standard_error)


def _examples(data: TrainingData, features: Standardised, config: RankConfig) -> Examples:
    """Each period's rows fill the first columns. Half precision halves the memory."""
    periods, widest = len(data.history), max(len(sample.rows) for sample in data.history)
    inputs = torch.zeros(periods, len(features.centre), widest, dtype=torch.float16)
    targets = torch.zeros(periods, 1, widest)
    mask = torch.zeros(periods, 1, widest, dtype=torch.bool)
    for period, sample in enumerate(data.history):
        rows = len(sample.rows)
        inputs[period, :, :rows] = torch.from_numpy(sample.take(features)).T
        targets[period, 0, :rows] = torch.from_numpy(sample.ranks)
        mask[period, 0, :rows] = True
    device = choose_device(config.device, inputs.numel())
    return Examples(inputs.to(device), targets.to(device), mask.to(device), data.gap)


def _cosines(examples: Examples, scores: Tensor) -> np.ndarray:
    """Each period's, for scores on the CPU."""
    return cosine(demean(scores, examples.mask.cpu()), examples.targets.cpu())[:, 0].double().numpy()


def _leading_directions(ensemble: FactorModel, count: int) -> np.ndarray:
    """Orthonormal (features, count): the combinations of features that the models' heads weigh most."""
    tensors = models.tensors_of(ensemble)
    uses = torch.cat([tensors["beta"], tensors["hidden"] * tensors["output"].mT], -1)
    weights = (models.loadings_of(ensemble).mT @ uses).transpose(0, 1).flatten(1)
    return torch.linalg.svd(weights.double(), full_matrices=False).U[:, :count].numpy()
