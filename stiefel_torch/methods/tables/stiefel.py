"""Ours: features go through A, on the Stiefel manifold, to a few factors, and a head turns those into a score."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import torch

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.methods.ensemble.weighing import EVEN_ODDS_AT
from stiefel_torch.methods.tables.base import RankingMethod, TrainingData
from stiefel_torch.methods.tables.heads import Heads
from stiefel_torch.methods.tables.network_head import NetworkFit

_LEAST_PERIODS = 8  # for a network: two for each of the blocks that an ensemble's models hold out


class Stiefel(RankingMethod):
    """Learns from the history alone. Guide rows then update the period's beta, and the remainder."""

    fits_on_guide_rows = takes_long_tables = uses_device = True
    seconds = 0.05

    def __init__(self, config: RankConfig, parts: UserParts | None = None) -> None:
        super().__init__(config)
        self.parts = parts or UserParts()

    def fit(self, data: TrainingData) -> Self:
        self.heads, self.guide = self._heads_for(replace(data, guide=None)), data.guide
        share = self.heads.share
        head = f"{self.heads.name} head" + (f" ({max(share, 1 - share):.0%})" if 0 < share < 1 else "")
        self.choice = head + ("" if data.guide is None else ", beta from guide rows")
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return self.heads.scores(data, self.guide, self.config.stiefel.remainder)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"A": self.heads.betas.a, "beta": self.heads.betas.beta} | self.heads.factors.basis.arrays()

    @cached_property
    def _heads_for(self) -> Callable[[TrainingData], Heads]:
        """The latest heads are kept, since guide rows change sooner than the history."""
        return lru_cache(1)(self._fit_heads)

    @cached_property
    def _network_share(self) -> Callable[[TrainingData], float]:
        return lru_cache(1)(lambda data: NetworkFit.of(data, self.config, self.parts).fitted.share)

    @torch.inference_mode(False)
    def _fit_heads(self, data: TrainingData) -> Heads:
        trained = NetworkFit.of(data, self.config, self.parts) if self._is_worth_a_network(data) else None
        return Heads.fit(data, self.config, trained)

    def _is_worth_a_network(self, data: TrainingData) -> bool:
        """A short table is refitted often, and seldom gives a network any share. So the network is first tested on
        the first 8, 16 or 32 periods, and is trained only if it earned a share there.
        """
        head, periods = self.config.stiefel.head, len(data.history)
        if head != "auto" or periods >= EVEN_ODDS_AT:
            return head != "linear"
        tried = TrainingData(data.history[: 2 ** (periods.bit_length() - 1)], gap=data.gap)
        return periods >= _LEAST_PERIODS and self._network_share(tried) > 0
