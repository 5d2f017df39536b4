"""The network head on a table: the ensemble that bars use, on standardised features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.inputs.features import Standardised
from stiefel_torch.maths.cross_section import demean
from stiefel_torch.methods.ensemble import models
from stiefel_torch.methods.ensemble.examples import Examples
from stiefel_torch.methods.ensemble.explaining import adding_up, contributions
from stiefel_torch.methods.ensemble.fit import EnsembleFit, fit_ensemble
from stiefel_torch.methods.ensemble.weighing import held_out_cosines
from stiefel_torch.methods.tables.base import TrainingData

_LEAST_SKILL = 0.01  # the smallest scale of the scores, so that a fit with no skill still ranks


@dataclass(frozen=True)
class NetworkFit:
    """An ensemble that was `fitted` on the `examples` of a table's `features`."""

    features: Standardised
    examples: Examples
    fitted: EnsembleFit

    @classmethod
    def of(cls, data: TrainingData, config: RankConfig, parts: UserParts) -> Self:
        features = Standardised.like([sample.stocks for sample in data.history])
        examples, head = _examples(data, features, config), config.stiefel.head
        fitted = fit_ensemble(
            examples, config.training, head=head, factors=config.factors, seed=config.seed, parts=parts
        )
        return cls(features, examples, fitted)

    def head(self) -> "EnsembleHead":
        """Its scores are scaled by their mean cosine on the held-out blocks, and so are expected ranks."""
        best = self.fitted.best
        skill = max(_LEAST_SKILL, float(held_out_cosines(best.held_out, self.examples).mean()))
        return EnsembleHead(self.features, models.rescaled(best.ensemble, torch.tensor([[skill]])))


@dataclass(frozen=True)
class EnsembleHead:
    """An `ensemble` on `features`."""

    features: Standardised
    ensemble: FactorModel

    def expected(self, stocks: Stocks) -> np.ndarray:
        """The scores, on the scale of the returns' ranks."""
        return demean(models.mean_score(self.ensemble, torch.from_numpy(self.features(stocks)).T)[0].double().numpy())

    def explain(self, stocks: Stocks) -> np.ndarray:
        """Each feature's part (stocks, features) in `expected`."""
        inputs = torch.from_numpy(self.features(stocks)).T
        return adding_up(demean(contributions(self.ensemble, inputs, inputs.mean(1))), self.expected(stocks)).T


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
    device = choose_device(config.device, inputs.numel(), 2 * inputs.element_size())
    return Examples(inputs.to(device), targets.to(device), mask.to(device), data.gap)
