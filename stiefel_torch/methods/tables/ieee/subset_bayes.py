"""Section III of the paper (Mehmet Koseoglu): Bayesian linear regression on a chosen subset of the periods."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import zero_filled
from stiefel_torch.inputs.memory import remembered_lately
from stiefel_torch.methods.tables.base import RankingMethod, Sample, TrainingData, mean_spearman
from stiefel_torch.methods.tables.gram import NormalEquations, centred, total
from stiefel_torch.methods.tables.ieee.search import toggle_search

_ALPHAS = np.logspace(-1, 7, 33)  # from almost no prior to almost no data, in steps of a factor of 1.8


class SubsetBayes(RankingMethod):
    seconds = 0.02

    def fit(self, data: TrainingData) -> Self:
        fit, checks = data.selection(self.config.windows.validation)
        alpha = likeliest_alpha(total(map(_equations, fit)))
        chosen = choose_periods(fit, checks, alpha)
        kept = [*(fit[position] for position in np.flatnonzero(chosen)), *data.history[len(fit) :]]
        self.weights = total(map(_equations, kept)).ridge(alpha)
        self.choice = f"{len(kept)} of {len(data.history)} periods"
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return zero_filled(data) @ self.weights


def likeliest_alpha(equations: NormalEquations) -> float:
    """The ratio of noise variance to prior variance that maximises the marginal likelihood, for yᵀy = rows.

    The posterior mean under that Gaussian prior is the ridge solution at this alpha.
    """
    variances, axes = np.linalg.eigh(equations.gram)
    explained = (equations.cross @ axes) ** 2 @ (1 / (variances[:, None] + _ALPHAS))
    complexity = np.log1p(variances[:, None] / _ALPHAS).sum(0)
    return float(_ALPHAS[np.argmin(equations.rows * np.log(equations.rows - explained) + complexity)])


def choose_periods(fit: Sequence[Sample], checks: Sequence[Sample], alpha: float) -> np.ndarray:
    """Start from all of `fit`, and drop one period at a time, for good, while the Spearman on `checks` rises."""
    parts, inputs = [_equations(sample) for sample in fit], [check.take(zero_filled).astype(float) for check in checks]
    latest, pooled = np.ones(len(fit), bool), total(parts)

    def score(chosen: np.ndarray) -> float:
        nonlocal latest, pooled
        for position in np.flatnonzero(chosen != latest):
            pooled = pooled + parts[position] if chosen[position] else pooled - parts[position]
        latest, weights = chosen, pooled.ridge(alpha)
        return float(mean_spearman(checks, [each @ weights for each in inputs]))

    return toggle_search(latest, range(len(fit)), score, undo=False)


@remembered_lately
def _equations(sample: Sample) -> NormalEquations:
    return NormalEquations.of(centred(sample.take(zero_filled)), sample.normalised)
