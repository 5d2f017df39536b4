"""Section IV of the paper (Lance Rane): a ridge on features chosen stepwise."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from stiefel_torch.data.tables.table import Stocks, standard_ranks
from stiefel_torch.inputs.features import months_and_averages
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.ridge import NormalEquations
from stiefel_torch.methods.tables.base import RankingMethod, Sample, TrainingData, mean_spearman, stacked
from stiefel_torch.methods.tables.ieee.search import toggle_search

ALPHA, POWER = 850.0, 2  # the paper's


class StepwiseRidge(RankingMethod):
    def fit(self, data: TrainingData) -> Self:
        self.chosen = choose_features(*data.selection(self.config.windows.validation))
        self.weights = _equations(data.history).among(self.chosen).ridge(ALPHA)
        self.choice = f"{self.chosen.sum()} of {len(self.chosen)} features"
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return months_and_averages(data)[:, self.chosen] @ self.weights


def time_weighted_ranks(samples: Sequence[Sample]) -> np.ndarray:
    """Normalised returns times (the period's number in the table)², ranked across all the periods and centred."""
    weighted = [sample.normalised * sample.stocks.number**POWER for sample in samples]
    return standard_ranks(np.concatenate(weighted))


def choose_features(fit: Sequence[Sample], checks: Sequence[Sample]) -> np.ndarray:
    """Add or remove one feature at a time, the most correlated first, while the Spearman on `checks` rises."""
    equations, inputs = _equations(fit), [check.take(months_and_averages).astype(float) for check in checks]
    sums = sum(_sums(sample)[1] for sample in fit)
    spread = np.sqrt(np.maximum(equations.gram.diagonal() - sums**2 / equations.rows, 1e-12))

    def score(chosen: np.ndarray) -> float:
        weights = equations.among(chosen).ridge(ALPHA)
        return float(mean_spearman(checks, [rows[:, chosen] @ weights for rows in inputs]))

    order = np.argsort(-np.abs(equations.cross) / spread, kind="stable")
    return toggle_search(np.zeros(len(order), bool), order, score)


def _equations(samples: Sequence[Sample]) -> NormalEquations:
    """Not centred, since the model has no intercept."""
    target = time_weighted_ranks(samples)
    gram = np.asarray(sum(_sums(sample)[0] for sample in samples))
    return NormalEquations(gram, target @ stacked(samples, months_and_averages), len(target))


@shared
def _sums(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """XᵀX, and the sum of each column."""
    inputs = sample.take(months_and_averages).astype(float)
    return inputs.T @ inputs, inputs.sum(0)
