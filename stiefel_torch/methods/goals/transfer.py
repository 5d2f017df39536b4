"""The `transfer` goal. Other stocks have these dates' shared moves and autocorrelation, but their own noise."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.config.goals import TransferSettings
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.blocks import total
from stiefel_torch.engine.objective import Prior
from stiefel_torch.engine.targets import Task
from stiefel_torch.methods.goals.components import Components, shared_components
from stiefel_torch.methods.goals.evidence import extra_lags, lag_evidence, one_day, over_horizons, starts_with_one_day
from stiefel_torch.methods.goals.posterior import posterior
from stiefel_torch.methods.goals.scaling import Scaled, reciprocal, soft_clip, standardise
from stiefel_torch.methods.goals.training_set import TrainingSet, plain_set

# Both were chosen on the challenge's training set and the markets of docs/goals.md.
_OWN_CLIP = 3.0  # times `clip`: large moves say little about other stocks' moves, but much about their autocorrelation
_HALF_RAW = 50  # the number of stocks at which volatility counts with half its true power of two


class _Denoiser(NamedTuple):
    """Turns a day's unit target into what other stocks can be expected to have in common with it."""

    components: Components
    volatility: Tensor  # (stocks, 1): raw over scaled, with a mean square of one
    noise_weight: float

    def training_set(self, panel: Tensor, task: Task) -> TrainingSet:
        """The plain set, with targets y replaced by (1 - n) · V Ω Vᵀ y + n · y.

        V reads each component's score, shrunk by the root of its strength. Ω is the components' overlap in a
        panel of raw stocks, where the volatile ones count for more, and n is the noise weight.
        """
        loadings, projection, strength = self.components
        weights = self.volatility ** (2 * len(panel) / (len(panel) + _HALF_RAW))
        overlap = loadings.T @ (loadings * weights * reciprocal(weights.mean())) * strength.outer(strength).sqrt()
        training = plain_set(panel, task)
        for horizon, targets in enumerate(training.targets):
            scores = overlap @ (projection.T @ self.weigh_days(targets))
            targets.addmm_(projection, scores, beta=self.noise_weight, alpha=1 - self.noise_weight)
            if training.mask is not None:
                targets *= training.mask[horizon]
        return training

    def weigh_days(self, targets: Tensor) -> Tensor:
        """Divide each day, in place, by the length that it has in raw returns: the cosine there does the same."""
        return targets.mul_(
            reciprocal(total(lambda own, size: (own * size).square_(), targets, self.volatility, dim=0).sqrt_())
        )


def prepare(returns: Tensor, task: Task, model: ModelSettings) -> TrainingSet:
    """The training set for `returns` (stocks, days; NaN for missing), which are not changed."""
    settings = model.transfer
    scaled = standardise(returns)
    panel, denoiser = _clipped_panel(scaled, settings)
    training = denoiser.training_set(panel, task)
    shift = torch.zeros(task.depth + extra_lags(task), dtype=torch.float64)
    if settings.neighbours:
        next_day = training if starts_with_one_day(task) else denoiser.training_set(panel, one_day(task))
        shift += settings.neighbours * _neighbouring_lags(next_day, task)
    if settings.prior:
        shift += (1 - denoiser.noise_weight) * _own_autocorrelation(scaled, denoiser, task, settings)
    if not (settings.neighbours or settings.prior):
        return training
    return training._replace(prior=Prior(torch.eye(task.depth).to(returns), over_horizons(shift, task).to(returns)))


def _clipped_panel(scaled: Scaled, settings: TransferSettings) -> tuple[Tensor, _Denoiser]:
    """Clipping and components see half of each day's dispersion, since a wide day is often a shared move."""
    half = scaled.day.sqrt()
    values = soft_clip(scaled.values * half, settings.clip)
    if not settings.scale_stocks:
        values *= scaled.stock
    components = shared_components(values, settings.noise_edge)
    volatility = scaled.stock if settings.scale_stocks and settings.raw_weights else torch.ones_like(scaled.stock)
    noise_weight = settings.noise_weight
    if isinstance(noise_weight, str):  # half the shared part of a component that is only just too weak to be seen
        threshold = math.sqrt(int(scaled.stock.count_nonzero()) / values.shape[1])
        noise_weight = threshold / (1 + threshold) / 2
    denoiser = _Denoiser(components, volatility * reciprocal(volatility.square().mean().sqrt()), noise_weight)
    return scaled.with_gaps(values.mul_(half)), denoiser


def _neighbouring_lags(next_day: TrainingSet, task: Task) -> Tensor:
    """For each lag, the sum of the correlations on either side. The market's are known too well to need it."""
    targets = next_day.targets[0]
    if next_day.mask is None:
        targets = targets - targets.mean(0)
    else:
        targets = (targets - targets.sum(0) / next_day.mask[0].sum(0).clamp_min(1)) * next_day.mask[0]
    correlation = pad(lag_evidence(next_day.inputs, targets, extra_lags(task)).correlation, (1, 1))
    return correlation[2:] + correlation[:-2]


def _own_autocorrelation(scaled: Scaled, denoiser: _Denoiser, task: Task, settings: TransferSettings) -> Tensor:
    """The posterior mean of the autocorrelation in the part of returns that stocks do not share."""
    values = soft_clip(scaled.values, "off" if settings.clip == "off" else _OWN_CLIP * settings.clip).mul_(scaled.day)
    if not settings.scale_stocks:
        values *= scaled.stock
    training = plain_set(scaled.with_gaps(values), one_day(task))
    own = denoiser.components.remove(denoiser.weigh_days(training.targets[0]), denoiser.components.strength)
    if training.mask is not None:
        own *= training.mask[0]
    return posterior(lag_evidence(training.inputs, own, extra_lags(task)), settings).mean
