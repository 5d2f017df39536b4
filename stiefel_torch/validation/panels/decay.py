"""How long a prediction stays of use."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.validation.panels.scoring import Scorer
from stiefel_torch.validation.significance import Estimate, estimate


class Decay(NamedTuple):
    """For each horizon h, the mean cosine with the h-th return ahead alone, and with the sum of the next h."""

    alone: list[Estimate]
    summed: list[Estimate]


def decay(predictions: pd.DataFrame, market: Panel, settings: ModelSettings, horizons: Sequence[int]) -> Decay:
    """`predictions` are for the last rows of `market`, and horizon 1 is the return that they aim at.

    Each estimate is under the least favourable treatment of doubtful values. Any betas start afresh with `market`.
    """
    predicted, days = predictions.to_numpy(), len(market.returns)
    periods = range(days - len(predicted), days)

    def cosine(later: int, span: int) -> Estimate:
        delayed = settings.model_copy(update={"delay": settings.delay + later})
        scorer = Scorer(market, periods, delayed, span, with_history=predictions.notna().to_numpy())
        by_treatment = scorer.score(predicted, ["cosine"]).values()
        estimates = [estimate(scores["cosine"].values, span) for scores in by_treatment]
        return min(estimates, key=lambda score: score.mean or 0.0)

    return Decay([cosine(horizon - 1, 1) for horizon in horizons], [cosine(0, horizon) for horizon in horizons])
