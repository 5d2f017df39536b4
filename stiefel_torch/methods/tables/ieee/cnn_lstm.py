"""Section VIII of the paper (Pranoot Hatwar): convolutions and an LSTM over the months."""

from typing import Self

import numpy as np
from torch import Tensor, nn

from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import by_month, zero_filled
from stiefel_torch.methods.tables.base import TrainingData
from stiefel_torch.methods.tables.ieee.neural import NeuralMethod, Recipe

_WIDTH, _LEARNING_RATE = 64, 2e-3  # usual values for a small network; the paper gives none


class Network(nn.Module):
    """(batch, months, variables) to (batch, 1)."""

    def __init__(self, variables: int, dropout: float) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv1d(variables, _WIDTH, 3, padding=1), nn.ReLU(), nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1), nn.ReLU()
        )
        self.lstm = nn.LSTM(_WIDTH, _WIDTH, batch_first=True)
        self.output = nn.Sequential(nn.Dropout(dropout), nn.Linear(_WIDTH, 1), nn.Tanh())

    def forward(self, sequence: Tensor) -> Tensor:
        states, _ = self.lstm(self.convolutions(sequence.mT).mT)
        return self.output(states[:, -1])


def sequences(stocks: Stocks) -> np.ndarray:
    """(stocks, months, variables), with zero for missing."""
    return by_month(zero_filled(stocks), stocks.months).transpose(0, 2, 1)


class CnnLstm(NeuralMethod):
    """k-fold cross-validation over blocks of past periods. The score is the mean of the folds' networks.

    The held-out blocks choose the epoch, unless there are guide rows to choose it.
    """

    def fit(self, data: TrainingData) -> Self:
        samples = self.training_periods(data.history)
        self.models, quality = [], []
        folds = TrainingData(samples, gap=data.gap).folds(self.config.neural.folds)
        for offset, (block, overlapping) in enumerate(folds):
            rest = tuple(sample for sample in samples if sample not in (*block, *overlapping))
            seed = self.config.seed + offset
            recipe = Recipe(Network, sequences, _LEARNING_RATE, self.dropouts[0], self.decays[0], seed)
            self.models.append(self.trained(recipe, rest or block))  # one period alone has no other fold
            quality.append(self.models[-1].quality(block if data.guide is None else (data.guide,)))
        self.epoch = int(np.mean(quality, axis=0).argmax())
        self.choice = f"{len(self.models)} folds, epoch {self.epoch + 1}, {len(samples)} periods"
        return self

    def predict(self, data: Stocks) -> np.ndarray:
        return np.mean([model.scores(sequences(data), self.epoch) for model in self.models], axis=0)
