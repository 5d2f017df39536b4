"""Section IV of the paper (Lance Rane): the deep network of the final period."""

from torch import nn

from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.inputs.features import months_and_averages
from stiefel_torch.methods.tables.neural import predict_with
from stiefel_torch.methods.tables.problem import Prediction, Problem

WIDTHS = (2000, 1000, 400)
_LEARNING_RATE = 2e-4


def network(inputs: int, dropout: float) -> nn.Module:
    """(batch, inputs) to (batch, 1): three ReLU layers, each followed by dropout, and a tanh output."""
    layers: list[nn.Module] = []
    for before, after in zip((inputs, *WIDTHS), WIDTHS, strict=False):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(WIDTHS[-1], 1), nn.Tanh())


def predict(problem: Problem, config: RankConfig) -> Prediction:
    return predict_with(network, months_and_averages, _LEARNING_RATE, problem, config)
