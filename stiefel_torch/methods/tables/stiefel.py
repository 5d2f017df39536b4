"""Ours: features go through A, on the Stiefel manifold, to a few factors, and a head turns those into a score."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import MOST_PERIODS, Stocks
from stiefel_torch.inputs.features import demeaned
from stiefel_torch.methods.tables.base import RankingMethod, Sample, TrainingData
from stiefel_torch.methods.tables.guidance import guided_scores
from stiefel_torch.methods.tables.linear_head import LinearHead
from stiefel_torch.methods.tables.network_head import EnsembleHead, network_wins

Head = LinearHead | EnsembleHead

_LEAST_TRIAL = 8  # periods: two for each of the blocks that an ensemble's models hold out


class Stiefel(RankingMethod):
    """Learns from the history alone. Guide rows then update the period's beta, and the remainder."""

    fits_on_guide_rows = takes_long_tables = uses_device = True
    seconds = 0.05

    def fit(self, data: TrainingData) -> Self:
        self.head = self._head_for(replace(data, guide=None))
        self.guide = data.guide
        self.choice = f"{self.head.name} head" + ("" if data.guide is None else ", beta from guide rows")
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return head_scores(self.head, data, self.guide, self.config)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"A": self.head.betas.a, "beta": self.head.betas.beta}

    @cached_property
    def _head_for(self) -> Callable[[TrainingData], Head]:
        """The latest head is kept, since guide rows change sooner than the history."""
        return lru_cache(1)(self._fit_head)

    @cached_property
    def _network_wins(self) -> Callable[[TrainingData], bool]:
        return lru_cache(1)(lambda data: network_wins(data, self.config))

    def _fit_head(self, data: TrainingData) -> Head:
        head = self.config.stiefel.head
        is_network = self._suits_a_network(data) if head == "auto" else head == "network"
        return (EnsembleHead if is_network else LinearHead).fit(data, self.config)

    def _suits_a_network(self, data: TrainingData) -> bool:
        """A long table does. On a shorter one it must win a trial, which is held again when the history has doubled."""
        if len(data.history) > MOST_PERIODS:
            return True
        periods = 2 ** (len(data.history).bit_length() - 1)
        return periods >= _LEAST_TRIAL and self._network_wins(TrainingData(data.history[:periods], gap=data.gap))


def head_scores(head: Head, stocks: Stocks, guide: Sample | None, config: RankConfig) -> np.ndarray:
    """The head's forecast, or the posterior mean given the guide rows."""
    if guide is None:
        return head.forecast(stocks)
    inputs = demeaned(head.features(stocks))
    return guided_scores(head.betas, inputs, head.expected(stocks), guide, config.stiefel.remainder)
