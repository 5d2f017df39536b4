"""Training and selection for the two neural methods."""

import copy
import functools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from stiefel_torch.config.ranking import NeuralSettings, RankConfig
from stiefel_torch.engine.device import choose_device
from stiefel_torch.inputs.features import Features
from stiefel_torch.methods.tables.problem import Prediction, Problem, Sample, mean_spearman, stacked

Builder = Callable[[int, float], nn.Module]  # the size of the inputs' last axis and the dropout, to a network

_BATCH = 256


def predict_with(build: Builder, features: Features, rate: float, problem: Problem, config: RankConfig) -> Prediction:
    """Train on the history up to a multiple of `refit_every`, then choose the seed and the epoch.

    The guide rows choose; without any, the periods that were left out of training do.
    """
    usable = len(problem.selection(1)[0])
    size = usable - usable % config.neural.refit_every or usable
    checks = problem.selection(max(1, len(problem.history) - size - problem.gap))[1]
    candidates = _trained(build, features, rate, problem.history[:size], config.neural, config.seed, config.device)
    quality = {
        name: float(mean_spearman(checks, [_scores(network, check.take(features)) for check in checks]))
        for name, network in candidates.items()
    }
    best = max(quality, key=quality.__getitem__)
    return Prediction(_scores(candidates[best], features(problem.stocks)), f"{best}, {size} periods")


@functools.lru_cache(maxsize=1)  # consecutive periods share a fit
def _trained(
    build: Builder,
    features: Features,
    rate: float,
    samples: tuple[Sample, ...],
    settings: NeuralSettings,
    seed: int,
    device_name: str,
) -> dict[str, nn.Module]:
    """Each seed's network after each epoch, trained by mean squared error on ranks scaled to tanh's range."""
    inputs = torch.from_numpy(stacked(samples, features))
    target = torch.from_numpy(np.concatenate([sample.ranks for sample in samples]) / math.sqrt(3)).float()
    device = choose_device(device_name, inputs.numel())
    inputs, target = inputs.to(device), target.to(device)
    candidates = {}
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        for start in range(seed, seed + settings.seeds):
            torch.manual_seed(start)
            network = build(inputs.shape[-1], settings.dropout).to(device)
            optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=settings.weight_decay, fused=True)
            for epoch in range(settings.epochs):
                for batch in torch.randperm(len(inputs)).to(device).split(_BATCH):
                    nn.functional.mse_loss(network(inputs[batch]).squeeze(-1), target[batch]).backward()
                    optimiser.step()
                    optimiser.zero_grad()
                candidates[f"seed {start}, epoch {epoch + 1}"] = copy.deepcopy(network).eval()
    return candidates


@torch.no_grad()
def _scores(network: nn.Module, inputs: np.ndarray) -> np.ndarray:
    device = next(network.parameters()).device
    return network(torch.tensor(inputs, device=device)).squeeze(-1).cpu().numpy()
