"""Section IV of the paper (Lance Rane): the deep network of the final period."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from torch import nn

from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import months_and_averages
from stiefel_torch.methods.tables.base import Samples, TrainingData
from stiefel_torch.methods.tables.ieee.neural import NeuralMethod, Recipe
from stiefel_torch.methods.tables.ieee.stepwise_ridge import choose_features

WIDTHS = (2000, 1000, 400)  # the paper's
_LEARNING_RATE = 2e-4  # a fifth of Adam's usual rate, for such wide layers


def network(inputs: int, dropout: float) -> nn.Module:
    """(batch, inputs) to (batch, 1): three ReLU layers, each followed by dropout, and a tanh output."""
    layers: list[nn.Module] = []
    for before, after in zip((inputs, *WIDTHS), WIDTHS, strict=False):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(WIDTHS[-1], 1), nn.Tanh())


@dataclass(frozen=True)
class Selected:
    """Some columns of `months_and_averages`."""

    columns: tuple[int, ...]

    def __call__(self, stocks: Stocks) -> np.ndarray:
        return months_and_averages(stocks)[:, self.columns]


class DeepMlp(NeuralMethod):
    """Selects features on past periods, and then dropout and weight decay, the seed and the epoch.

    The guide rows make those last choices; without any, the periods that were left out of training do.
    """

    @cached_property
    def _selected(self) -> Callable[[Samples, int], Selected]:
        """The latest selection is kept, since consecutive fits share it."""
        return lru_cache(1)(self._select)

    def fit(self, data: TrainingData) -> Self:
        samples = self.training_periods(data.selection(1)[0])
        checks = data.selection(max(1, len(data.history) - len(samples) - data.gap))[1]
        features, seed = self._selected(samples, data.gap), self.config.seed
        quality = lru_cache(None)(lambda recipe: self.trained(recipe, samples).quality(checks))

        pairs = itertools.product(self.dropouts, self.decays)
        recipes = [Recipe(network, features, _LEARNING_RATE, dropout, decay, seed) for dropout, decay in pairs]
        best = max(recipes, key=lambda recipe: quality(recipe).max())
        recipes = [replace(best, seed=seed + offset) for offset in range(self.config.neural.seeds)]
        best = max(recipes, key=lambda recipe: quality(recipe).max())

        self.model, self.epoch = self.trained(best, samples), int(quality(best).argmax())
        self.choice = (
            f"{len(features.columns)} features, dropout {best.dropout:g}, weight decay {best.weight_decay:g}, "
            f"seed {best.seed}, epoch {self.epoch + 1}, {len(samples)} periods"
        )
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return self.model.scores(self.model.features(data), self.epoch)

    def _select(self, samples: Samples, gap: int) -> Selected:
        """The stepwise ridge's features, validated on the later half of the periods."""
        chosen = choose_features(*TrainingData(samples, gap=gap).selection(len(samples)))
        return Selected(tuple(np.flatnonzero(chosen).tolist()))
