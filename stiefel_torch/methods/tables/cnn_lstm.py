"""Section VIII of the paper (Pranoot Hatwar): convolutions and an LSTM over the months."""

import numpy as np
from torch import Tensor, nn

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.inputs.features import by_month, zero_filled
from stiefel_torch.methods.tables.neural import predict_with
from stiefel_torch.methods.tables.problem import Prediction, Problem

_WIDTH = 64
_LEARNING_RATE = 2e-3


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


def predict(problem: Problem, config: RankConfig) -> Prediction:
    return predict_with(Network, sequences, _LEARNING_RATE, problem, config)
