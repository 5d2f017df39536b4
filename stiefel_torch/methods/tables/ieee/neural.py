"""What the two neural methods share: their training, and when it is repeated."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.engine.device import choose_device, seeded
from stiefel_torch.inputs.features import Features
from stiefel_torch.methods.tables.base import RankingMethod, Samples, mean_spearman, stacked

_BATCH = 256  # rows; the paper gives none


def _in_full_precision() -> AbstractContextManager:
    """By default cuDNN rounds the inputs of convolutions and LSTMs to ten bits, so a GPU would give other scores."""
    return torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, deterministic=True, allow_tf32=False)


@dataclass(frozen=True)
class Recipe:
    """One training run. `build` takes the size of the inputs' last axis, and the dropout."""

    build: Callable[[int, float], nn.Module]
    features: Features
    learning_rate: float
    dropout: float
    weight_decay: float
    seed: int


@dataclass(frozen=True)
class Trained:
    """A network, and its weights after each epoch."""

    network: nn.Module
    features: Features
    epochs: list[dict[str, Tensor]]

    @torch.no_grad()
    def scores(self, inputs: np.ndarray, epoch: int) -> np.ndarray:
        self.network.load_state_dict(self.epochs[epoch])  # in place, so an LSTM's weights stay in one block
        device = next(self.network.parameters()).device
        with _in_full_precision():
            return self.network(torch.tensor(inputs, device=device)).squeeze(-1).cpu().numpy()

    def quality(self, checks: Samples) -> np.ndarray:
        """Each epoch's mean Spearman on `checks`."""
        epochs, inputs = range(len(self.epochs)), [check.take(self.features) for check in checks]
        return mean_spearman(checks, [np.stack([self.scores(x, epoch) for epoch in epochs]) for x in inputs])


class NeuralMethod(RankingMethod):
    uses_device = True
    seconds = 2.0

    def __init__(self, config: RankConfig) -> None:
        super().__init__(config)
        settings = config.neural
        self.dropouts = np.atleast_1d(settings.dropout).tolist()
        self.decays = np.atleast_1d(settings.weight_decay).tolist()

    @cached_property
    def trained(self) -> Callable[[Recipe, Samples], Trained]:
        """One fit's networks are kept, since consecutive fits share them."""
        settings = self.config.neural
        return lru_cache(max(settings.folds, len(self.dropouts) * len(self.decays) * settings.seeds))(self._train)

    def training_periods(self, samples: Samples) -> Samples:
        """The first of `samples`, up to a multiple of `neural.refit_every`."""
        return samples[: len(samples) - len(samples) % self.config.neural.refit_every] or samples

    def _train(self, recipe: Recipe, samples: Samples) -> Trained:
        """By mean squared error, on ranks scaled to tanh's range."""
        inputs = torch.from_numpy(stacked(samples, recipe.features))
        target = torch.from_numpy(np.concatenate([sample.ranks for sample in samples]) / math.sqrt(3)).float()
        device = choose_device(self.config.device, inputs.numel())
        inputs, target, epochs = inputs.to(device), target.to(device), []
        with seeded(recipe.seed, device), _in_full_precision():
            network = recipe.build(inputs.shape[-1], recipe.dropout).to(device)
            optimiser = torch.optim.AdamW(
                network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
            )
            for _ in range(self.config.neural.epochs):
                for batch in torch.randperm(len(inputs)).to(device).split(_BATCH):
                    nn.functional.mse_loss(network(inputs[batch]).squeeze(-1), target[batch]).backward()
                    optimiser.step()
                    optimiser.zero_grad()
                epochs.append({name: value.clone() for name, value in network.state_dict().items()})
        return Trained(network.eval(), recipe.features, epochs)
