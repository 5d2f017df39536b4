"""The network head for feature tables: the model that bars use, on standardised features."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor
from torch.nn.functional import cosine_similarity

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.config.ranking import RankConfig
from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.data.tables.table import Stocks
from stiefel_torch.engine.device import choose_device
from stiefel_torch.engine.heads import FactorNetwork
from stiefel_torch.inputs.features import Standardised
from stiefel_torch.methods.network import Stage, fit_network
from stiefel_torch.methods.network_examples import Examples, centre
from stiefel_torch.methods.tables.base import TrainingData
from stiefel_torch.methods.tables.factors import PeriodFactors, factors_within

_TRIAL_SHARE = 0.25  # of `training.steps`: enough to find an effect that a short table can show
_TRIAL_LEVEL = 0.001  # one-sided; the trial is repeated as the history grows, and a wrong network costs much
_LEAST_SKILL = 0.01  # the smallest scale of the scores, so that a fit with no skill still ranks


@dataclass(frozen=True)
class NetworkHead:
    """`network` on `features`. `skill` is its held-out cosine, and `factors` has its leading directions.

    `name` is "linear" if, under `head = "auto"`, the network's linear start did best on the held-out blocks.
    """

    name: str
    features: Standardised
    network: FactorNetwork
    skill: float
    factors: PeriodFactors

    @classmethod
    def fit(cls, data: TrainingData, config: RankConfig) -> Self:
        features = Standardised.like([sample.stocks for sample in data.history])
        examples = _examples(data, features, config)
        fit = fit_network(examples, _settings(config, config.stiefel.head, config.training.steps))
        skill = max(_LEAST_SKILL, _cosines(fit.held_out, examples).mean())
        a = _leading_directions(fit.network, min(config.factors, len(data.history)))
        factors = factors_within(a, data.history, config.stiefel.shrinkage, features)
        return cls(fit.training["head"], features, fit.network, skill, factors)

    def expected(self, stocks: Stocks) -> np.ndarray:
        """The scores on the scale of centred ranks."""
        scores = self.network.predict(torch.from_numpy(self.features(stocks)).T)[0].double().numpy()
        return self.skill * (scores - scores.mean())

    forecast = expected


def network_wins(data: TrainingData, config: RankConfig) -> bool:
    """Whether, on blocks of periods that they were not fitted on, a network beats a linear model beyond doubt."""
    examples = _examples(data, Standardised.like([sample.stocks for sample in data.history]), config)
    stages: list[Stage] = []
    settings = _settings(config, "auto", math.ceil(_TRIAL_SHARE * config.training.steps))
    best = fit_network(examples, settings, watch=stages.append)
    lead = _cosines(best.held_out, examples) - _cosines(stages[0].held_out, examples)
    independent = len(lead) / (data.gap + 1)
    return bool(lead.mean() > stdtrit(independent - 1, 1 - _TRIAL_LEVEL) * lead.std(ddof=1) / math.sqrt(independent))


def _examples(data: TrainingData, features: Standardised, config: RankConfig) -> Examples:
    """Each period's rows fill the first columns. Half precision halves the memory."""
    periods, widest = len(data.history), max(len(sample.rows) for sample in data.history)
    inputs = torch.zeros(periods, len(features.centre), widest, dtype=torch.float16)
    targets, mask = torch.zeros(periods, 1, widest), torch.zeros(periods, 1, widest, dtype=torch.bool)
    for period, sample in enumerate(data.history):
        rows = len(sample.rows)
        inputs[period, :, :rows] = torch.from_numpy(sample.take(features)).T
        targets[period, 0, :rows], mask[period, 0, :rows] = torch.from_numpy(sample.ranks), True
    device = choose_device(config.device, inputs.numel())
    return Examples(inputs.to(device), targets.to(device), mask.to(device), data.gap)


def _settings(config: RankConfig, head: str, steps: int) -> ModelSettings:
    training = TrainingSettings.parse(config.training.model_dump(exclude={"tolerance"}) | {"steps": steps})
    return ModelSettings().model_copy(
        update={"head": head, "factors": config.factors, "seed": config.seed, "training": training}
    )


def _cosines(scores: Tensor, examples: Examples) -> np.ndarray:
    """Each period's, for scores on the CPU."""
    return cosine_similarity(centre(scores, examples.mask.cpu()), examples.targets.cpu(), -1)[:, 0].double().numpy()


def _leading_directions(network: FactorNetwork, count: int) -> np.ndarray:
    """Orthonormal (features, count): the combinations of features that the members' heads weigh most."""
    uses = torch.cat([network.beta, network.hidden * network.output.mT], -1)
    weights = (network.loadings.mT @ uses).detach().transpose(0, 1).flatten(1)
    return torch.linalg.svd(weights.double(), full_matrices=False).U[:, :count].numpy()
