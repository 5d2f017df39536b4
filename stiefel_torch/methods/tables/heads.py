"""A table's linear head and its network, each with its share of the score."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import Features, demeaned, ranked
from stiefel_torch.methods.ensemble import models
from stiefel_torch.methods.ensemble.explaining import factors_of
from stiefel_torch.methods.factors import Factors
from stiefel_torch.methods.tables.base import Sample, TrainingData
from stiefel_torch.methods.tables.guidance import guided_scores
from stiefel_torch.methods.tables.linear_head import LinearHead, PeriodBetas, period_betas
from stiefel_torch.methods.tables.network_head import EnsembleHead, NetworkFit


@dataclass(frozen=True)
class Heads:
    """A head that has no share is None.

    Attributes:
        share: The network's.
        betas: What the columns of A have paid: the linear head's, or else the network's factors'.
        factors: Those of the whole score.
    """

    linear: LinearHead | None
    network: EnsembleHead | None
    share: float
    betas: PeriodBetas
    factors: Factors

    @classmethod
    def fit(cls, data: TrainingData, config: RankConfig, trained: NetworkFit | None) -> Self:
        """The network that was `trained` on `data`, if any, and a linear head for the share that it leaves."""
        if trained is None or not trained.fitted.share:
            alone = LinearHead.fit(data, config)
            return cls(alone, None, 0.0, alone.betas, alone.factors())

        network, share, held_out = trained.head(), trained.fitted.share, trained.fitted.held_out
        if share == 1:
            factors = factors_of(network.ensemble, trained.examples, held_out)
            a = np.linalg.qr(factors.weights[: len(data.history)].T).Q  # no more factors than periods
            return cls(
                None, network, 1.0, period_betas(a, data.history, config.stiefel.shrinkage, network.features), factors
            )

        linear, latest = LinearHead.fit(data, config), data.history[-1].stocks
        # For the factors, a feature's rank and its standardised value count as one input.
        direct = (1 - share) * _on_the_networks_scale(linear, network, latest)
        factors = factors_of(
            models.rescaled(network.ensemble, torch.tensor([[share]])), trained.examples, held_out, direct
        )
        return cls(linear, network, share, linear.betas, factors)

    @property
    def name(self) -> str:
        """That of the head with the larger share."""
        return "network" if self.share > 0.5 else "linear"

    def scores(self, stocks: Stocks, guide: Sample | None, remainder: str) -> np.ndarray:
        """The forecast, or the posterior mean given the guide rows."""
        by_network = self.share * self.network.expected(stocks) if self.network else np.zeros(len(stocks.values))
        if guide is None:
            return by_network + ranked(stocks) @ self._linear_weights(stocks) if self.linear else by_network
        expected = by_network + (1 - self.share) * self.linear.expected(stocks) if self.linear else by_network
        features = ranked if self.linear else self._features
        return guided_scores(self.betas, demeaned(features(stocks)), expected, guide, remainder)

    def explain(self, stocks: Stocks) -> np.ndarray:
        """Each feature's part (stocks, features) in the forecast."""
        parts = self.share * self.network.explain(stocks) if self.network else np.zeros(stocks.values.shape)
        return parts + ranked(stocks) * self._linear_weights(stocks) if self.linear else parts

    def factor_values(self, stocks: Stocks) -> np.ndarray:
        """(factors, stocks)."""
        return self.factors.values(self._features(stocks).T)

    @property
    def _features(self) -> Features:
        return self.network.features if self.network else ranked

    def _linear_weights(self, stocks: Stocks) -> np.ndarray:
        assert self.linear is not None
        if self.network is None:
            return self.linear.weights(stocks)
        return (1 - self.share) * _on_the_networks_scale(self.linear, self.network, stocks)


def _on_the_networks_scale(linear: LinearHead, network: EnsembleHead, stocks: Stocks) -> np.ndarray:
    """The linear head's weights, scaled to give the network's spread, so that the shares mean what they say."""
    weights = linear.weights(stocks)
    return weights * float(network.expected(stocks).std() / ((ranked(stocks) @ weights).std() or 1.0))
