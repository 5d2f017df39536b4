"""A filter's predictions on a panel, and their scores."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.engine.banded import apply_filter
from stiefel_torch.engine.market import neutralise, past_betas
from stiefel_torch.engine.targets import Task, enough_history, forward_sum, has_gaps, lonely_days
from stiefel_torch.validation.metrics import Daily, Direction, centred_ranks


class Predictor:
    """Applies filters to `returns` (stocks, days; NaN for missing)."""

    def __init__(self, returns: Tensor, task: Task, market: str = "none") -> None:
        gaps = has_gaps(returns)
        self._inputs = returns.nan_to_num() if gaps else returns
        self.unready = ~enough_history(returns, task) if gaps else None
        self.betas = past_betas(returns, task.depth)[:, task.depth :] if market == "beta" else None

    def predict(self, weights: Tensor) -> Tensor:
        """(stocks, days - depth + 1), from day `depth` to the day after the last; NaN with too little history.

        This is the plain filter of raw returns. Removing the day's mean would change no rank, so only a removal by
        beta alters it.
        """
        predicted = apply_filter(self._inputs, weights)
        if self.unready is not None:
            predicted.masked_fill_(self.unready, torch.nan)
        return predicted if self.betas is None else neutralise(predicted, self.betas)


class Scorer:
    """Scores filters on the first `days` days from day `depth` on, against the forward return of the first horizon.

    If the market is removed, predictions and targets are both made neutral over each day's scored stocks, so a filter
    earns nothing from the market's own direction.
    """

    def __init__(self, returns: Tensor, task: Task, market: str = "none", days: int | None = None) -> None:
        self._days = returns.shape[1] - task.depth if days is None else days
        self._centred = market != "none"
        self._predictor = Predictor(returns[:, : task.depth + self._days], task, market)
        self._betas = None if self._predictor.betas is None else self._predictor.betas[:, :-1]
        target = forward_sum(returns[:, task.depth :], task.horizons[0])[:, : self._days]
        if self._predictor.unready is not None:
            target = target.masked_fill(self._predictor.unready[:, :-1], torch.nan)
        self._scored = None
        if has_gaps(target) or len(target) < 2:
            self._scored = ~target.isnan()
            self._scored &= ~lonely_days(self._scored)
        self._target = self._aligned(target)
        self._direction = Direction(self._target)

    def predict(self, weights: Tensor) -> Tensor:
        """Predictions (stocks, days) for the scored days."""
        return self._predictor.predict(weights)[:, :-1]

    def cosines(self, predicted: Tensor) -> Daily:
        return self._direction.cosines(self._aligned(predicted))

    def rank_correlations(self, predicted: Tensor) -> Daily:
        return self._ranked_target.cosines(centred_ranks(predicted, self._scored))

    def mean_cosine(self, weights: Tensor) -> float:
        """NaN if no day can be scored."""
        return finite_mean(self.cosines(self.predict(weights)).values)

    @cached_property
    def _ranked_target(self) -> Direction:
        return Direction(centred_ranks(self._target, self._scored))

    def _aligned(self, values: Tensor) -> Tensor:
        if self._scored is None:
            return neutralise(values, self._betas) if self._centred else values
        if self._centred:
            return neutralise(values.where(self._scored, torch.nan), self._betas).nan_to_num_()
        return values.where(self._scored, 0.0)


def finite_mean(values: np.ndarray) -> float:
    kept = values[~np.isnan(values)]
    return float(kept.mean()) if len(kept) else float("nan")
