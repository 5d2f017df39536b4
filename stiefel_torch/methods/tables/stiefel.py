"""Ours: factors on the Stiefel manifold that all periods share, with a beta for each period."""

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import ranked
from stiefel_torch.methods.tables.factors import PeriodFactors, learn_factors
from stiefel_torch.methods.tables.guidance import guided_scores
from stiefel_torch.methods.tables.problem import Prediction, Problem, Sample


def predict(problem: Problem, config: RankConfig) -> Prediction:
    factors = learn_factors(problem.history, config)
    weights = {"A": factors.a, "beta": factors.beta, "forecast": factors.forecast}
    source = "past betas" if problem.guide is None else "guide rows"
    return Prediction(scores(factors, problem.stocks, problem.guide, config), f"beta from {source}", weights)


def scores(factors: PeriodFactors, stocks: Stocks, guide: Sample | None, config: RankConfig) -> np.ndarray:
    """X·A·beta for the forecast beta, or the posterior mean given the guide rows."""
    if guide is None:
        return ranked(stocks) @ (factors.a @ factors.forecast)
    return guided_scores(factors, ranked(stocks), guide.rows, guide.ranks, config.stiefel.remainder)
