"""Section III of the paper (Mehmet Koseoglu): Bayesian linear regression on a chosen subset of the periods."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import demeaned, zero_filled
from stiefel_torch.inputs.shared import shared
from stiefel_torch.maths.ridge import NormalEquations, pooled
from stiefel_torch.methods.tables.base import RankingMethod, Sample, TrainingData, mean_spearman
from stiefel_torch.methods.tables.ieee.search import toggle_search

_ALPHAS = np.logspace(-1, 7, 33)  # from almost no prior to almost no data, in steps of a factor of 1.8


class SubsetBayes(RankingMethod):
    seconds = 0.02

    def fit(self, data: TrainingData) -> Self:
        fit, checks = data.selection(self.config.windows.validation)
        alpha = likeliest_alpha(pooled(map(_equations, fit)))
        chosen = choose_periods(fit, checks, alpha)
        kept = [*(fit[position] for position in np.flatnonzero(chosen)), *data.history[len(fit) :]]
        self.weights = pooled(map(_equations, kept)).ridge(alpha)
        self.choice = f"{len(kept)} of {len(data.history)} periods"
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return zero_filled(data) @ self.weights


def likeliest_alpha(equations: NormalEquations) -> float:
    """The ratio of noise variance to prior variance that maximises the marginal likelihood, for yᵀy = rows.

    The posterior mean under that Gaussian prior is the ridge solution at this alpha.
    """
    return equations.path().likeliest(_ALPHAS, target_squares=equations.rows)


def choose_periods(fit: Sequence[Sample], checks: Sequence[Sample], alpha: float) -> np.ndarray:
    """Start from all of `fit`, and drop one period at a time, for good, while the Spearman on `checks` rises."""
    parts, inputs = [_equations(sample) for sample in fit], [check.take(zero_filled).astype(float) for check in checks]
    latest, kept = np.ones(len(fit), bool), pooled(parts)

    def score(chosen: np.ndarray) -> float:
        # The equations of the mask that was scored last are updated, and not summed anew.
        nonlocal latest, kept
        for position in np.flatnonzero(chosen != latest):
            kept = kept + parts[position] if chosen[position] else kept - parts[position]
        latest, weights = chosen, kept.ridge(alpha)
        return float(mean_spearman(checks, [rows @ weights for rows in inputs]))

    return toggle_search(latest, range(len(fit)), score, undo=False)


@shared
def _equations(sample: Sample) -> NormalEquations:
    return NormalEquations.of(demeaned(sample.take(zero_filled)), sample.normalised)
