"""Section III of the paper (Mehmet Koseoglu): Bayesian linear regression on a chosen subset of the periods."""

from collections.abc import Sequence

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.inputs.features import zero_filled
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.methods.tables.moments import Moments, centred, total
from stiefel_torch.methods.tables.problem import Prediction, Problem, Sample, mean_spearman
from stiefel_torch.methods.tables.search import toggle_search

_ALPHAS = np.logspace(-1, 7, 33)


def predict(problem: Problem, config: RankConfig) -> Prediction:
    fit, checks = problem.selection(config.windows.validation)
    alpha = likeliest_alpha(total(map(_moments, fit)))
    chosen = choose_periods(fit, checks, alpha)
    kept = [*(fit[position] for position in np.flatnonzero(chosen)), *problem.history[len(fit) :]]
    weights = total(map(_moments, kept)).ridge(alpha)
    return Prediction(zero_filled(problem.stocks) @ weights, f"{len(kept)} of {len(problem.history)} periods")


def likeliest_alpha(moments: Moments) -> float:
    """The ratio of noise variance to prior variance that maximises the marginal likelihood, for yᵀy = rows.

    The posterior mean under that Gaussian prior is the ridge solution at this alpha.
    """
    variances, axes = np.linalg.eigh(moments.gram)
    explained = (moments.cross @ axes) ** 2 @ (1 / (variances[:, None] + _ALPHAS))
    complexity = np.log1p(variances[:, None] / _ALPHAS).sum(0)
    return float(_ALPHAS[np.argmin(moments.rows * np.log(moments.rows - explained) + complexity)])


def choose_periods(fit: Sequence[Sample], checks: Sequence[Sample], alpha: float) -> np.ndarray:
    """Start from all of `fit`, and drop or restore one period at a time while the Spearman on `checks` rises."""
    parts, inputs = [_moments(sample) for sample in fit], [check.take(zero_filled).astype(float) for check in checks]
    latest, pooled = np.ones(len(fit), bool), total(parts)

    def score(chosen: np.ndarray) -> float:
        nonlocal latest, pooled
        for position in np.flatnonzero(chosen != latest):
            pooled = pooled + parts[position] if chosen[position] else pooled - parts[position]
        latest, weights = chosen, pooled.ridge(alpha)
        return float(mean_spearman(checks, [each @ weights for each in inputs]))

    return toggle_search(latest, range(len(fit)), score)


@remembered
def _moments(sample: Sample) -> Moments:
    return Moments.of(centred(sample.take(zero_filled)), sample.normalised)
