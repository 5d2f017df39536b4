"""Methods whose score is a weighted sum of a stock's past returns."""

import math
from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.banded import apply_filter
from stiefel_torch.engine.canonical import Factors
from stiefel_torch.engine.market import neutralise, past_betas
from stiefel_torch.engine.targets import Task, enough_history
from stiefel_torch.inputs.memory import remembered
from stiefel_torch.inputs.returns import LARGEST_RISE, group_codes, returns_tensor
from stiefel_torch.methods.base import PanelMethod


class FilterMethod(PanelMethod):
    """S_t = Σ_k w_k R_(t-k), with w = A·beta. `fit` sets `factors`."""

    ignores_marks = True
    factors: Factors

    @property
    def filters(self) -> Tensor:
        """A·beta for each horizon: (horizons, depth)."""
        return (self.factors.a @ self.factors.beta).T

    def with_filter(self, weights: Tensor) -> Self:
        """Take `weights` (depth,) as the one factor."""
        self.factors = Factors(weights.cpu()[:, None], torch.ones(1, 1, dtype=torch.float64), torch.tensor([True]))
        return self

    @property
    def least_history(self) -> int:
        return self.settings.depth

    def scores(self, data: Panel, head: int = 0) -> np.ndarray:
        """The plain filter of raw returns. Removing the day's mean would change no rank, but betas and groups do."""
        depth, (dates, stocks) = self.settings.depth, data.returns.shape
        scores = torch.empty(dates + 1, stocks, dtype=torch.float64)
        scores[:depth] = torch.nan
        if dates >= depth:
            inputs, unready, betas = _lags(data, depth, self.settings.min_history, self.settings.market_removal)
            groups = group_codes(data, self.settings)
            predicted = apply_filter(inputs, self.filters[head], out=scores[depth:].T)
            if unready is not None:
                predicted.masked_fill_(unready, torch.nan)
            if betas is not None or groups is not None:
                predicted.copy_(neutralise(predicted, betas, groups))
        return scores.numpy()

    def lag_shapes(self) -> dict[str, np.ndarray]:
        """The columns of A that the data determine. The others only complete an orthonormal set."""
        columns = self.factors.a.T[self.factors.determined].numpy()
        return {f"column {number + 1} of A": column for number, column in enumerate(columns)}

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(zip(("A", "beta", "determined"), (each.numpy() for each in self.factors), strict=True))

    def restore(self, arrays: Mapping[str, np.ndarray]) -> Self:
        self.factors = Factors(*(torch.tensor(arrays[name]) for name in ("A", "beta", "determined")))
        return self


def task_of(settings: ModelSettings) -> Task:
    """What `settings` ask to be predicted."""
    return Task(settings.depth, tuple(settings.horizons), settings.min_history, settings.delay)


@remembered
def _lags(data: Panel, depth: int, min_history: float, market: str) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """The returns with zero for missing, the cells with too little history, and the betas to be neutral to."""
    returns = returns_tensor(data)
    largest = float(returns.amax())  # NaN if any is missing
    unready = ~enough_history(returns, Task(depth, min_history=min_history)) if math.isnan(largest) else None
    if data.summary.layout != "challenge" and not largest <= LARGEST_RISE:
        returns = returns.clamp_max(LARGEST_RISE)
    betas = past_betas(returns, depth)[:, depth:] if market == "beta" else None
    return returns if unready is None else returns.nan_to_num(), unready, betas
