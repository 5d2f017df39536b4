"""Ours: features go through A, on the Stiefel manifold, to a few factors, and a head turns those into a score."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import ranked
from stiefel_torch.methods.tables.base import MOST_PERIODS, RankingMethod, Sample, TrainingData
from stiefel_torch.methods.tables.factors import PeriodFactors, factors_within, learn_loadings
from stiefel_torch.methods.tables.gram import centred
from stiefel_torch.methods.tables.guidance import guided_scores
from stiefel_torch.methods.tables.network_head import NetworkHead, network_wins
from stiefel_torch.methods.tables.ridge import cross_validated_ridge

_LEAST_TRIAL = 8  # periods: two for each of the blocks that a network's members hold out


@dataclass(frozen=True)
class LinearHead:
    """X·A·beta for the forecast beta. Without guide rows, a pooled ridge adds what the factors leave out."""

    name: ClassVar[str] = "linear"
    factors: PeriodFactors
    ridge: np.ndarray
    ridge_share: float

    @classmethod
    def fit(cls, data: TrainingData, config: RankConfig) -> "LinearHead":
        factors = factors_within(learn_loadings(data.history, config), data.history, config.stiefel.shrinkage)
        return cls(factors, cross_validated_ridge(data)[0], config.stiefel.ridge_share)

    def features(self, stocks: Stocks) -> np.ndarray:
        return ranked(stocks)

    def expected(self, stocks: Stocks) -> np.ndarray:
        """The ranks that guide rows then correct."""
        return ranked(stocks) @ (self.factors.a @ self.factors.forecast)

    def forecast(self, stocks: Stocks) -> np.ndarray:
        own, pooled = self.expected(stocks), ranked(stocks) @ self.ridge
        return (1 - self.ridge_share) * own + self.ridge_share * pooled * own.std() / (pooled.std() or 1.0)


class Stiefel(RankingMethod):
    """Learns from the history alone. Guide rows then update the period's beta, and the remainder."""

    fits_on_guide_rows = takes_long_tables = uses_device = True
    seconds = 0.05

    def __init__(self, config: RankConfig) -> None:
        super().__init__(config)
        self._learnt = lru_cache(1)(self._learn)  # guide rows change sooner than the history
        self._network_wins = lru_cache(1)(lambda data: network_wins(data, config))

    def fit(self, data: TrainingData) -> Self:
        self.head, self.guide = self._learnt(replace(data, guide=None)), data.guide
        self.choice = f"{self.head.name} head" + ("" if data.guide is None else ", beta from guide rows")
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return scores(self.head, data, self.guide, self.config)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"A": self.head.factors.a, "beta": self.head.factors.beta}

    def _learn(self, data: TrainingData) -> LinearHead | NetworkHead:
        head = self.config.stiefel.head
        is_network = self._suits_a_network(data) if head == "auto" else head == "network"
        return (NetworkHead if is_network else LinearHead).fit(data, self.config)

    def _suits_a_network(self, data: TrainingData) -> bool:
        """A long table does. On a shorter one it must win a trial, which is held again when the history has doubled."""
        if len(data.history) > MOST_PERIODS:
            return True
        periods = 2 ** (len(data.history).bit_length() - 1)
        return periods >= _LEAST_TRIAL and self._network_wins(TrainingData(data.history[:periods], gap=data.gap))


def scores(head: LinearHead | NetworkHead, stocks: Stocks, guide: Sample | None, config: RankConfig) -> np.ndarray:
    """The head's forecast, or the posterior mean given the guide rows."""
    if guide is None:
        return head.forecast(stocks)
    return guided_scores(
        head.factors, centred(head.features(stocks)), head.expected(stocks), guide, config.stiefel.remainder
    )
