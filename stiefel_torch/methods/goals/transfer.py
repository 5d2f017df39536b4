"""The `transfer` goal. Other stocks have these dates' shared moves and autocorrelation, but their own noise."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.config.goals import TransferSettings
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.fast.objective import Prior
from stiefel_torch.inputs.targets import TargetSpec
from stiefel_torch.maths.components import Components, shared_components
from stiefel_torch.maths.cross_section import demean, length, reciprocal
from stiefel_torch.methods.goals.correlations import (
    extra_lags,
    lag_correlations,
    one_day,
    over_horizons,
    starts_with_one_day,
)
from stiefel_torch.methods.goals.posterior import posterior
from stiefel_torch.methods.goals.scaling import Scaled, soft_clip, standardise
from stiefel_torch.methods.goals.training_set import TrainingSet, plain_set

# Both were chosen on the challenge's training set and the markets of docs/evidence.md.
_SPECIFIC_CLIP = 3.0  # times `clip`: large moves say little of other stocks' moves, but much of their autocorrelation
_HALF_RAW = 50  # the number of stocks at which volatility counts with half its true power of two


class _Denoiser(NamedTuple):
    """Turns a day's unit target into what other stocks can be expected to have in common with it.

    Attributes:
        components: What the stocks share.
        volatility: (stocks,): raw returns over scaled ones, with a mean square of one.
        noise_weight: The weight of what they do not share.
    """

    components: Components
    volatility: Tensor
    noise_weight: float

    def training_set(self, returns: Tensor, spec: TargetSpec) -> TrainingSet:
        """The plain set, with targets y replaced by (1 - n) · V Ω Vᵀ y + n · y.

        V reads each component's return, shrunk by the root of its strength. Ω is the components' overlap in a
        panel of raw stocks, where the volatile ones count for more, and n is the noise weight.
        """
        loadings, projection, strength = self.components
        stocks = returns.shape[1]
        weights = self.volatility ** (2 * stocks / (stocks + _HALF_RAW))
        weights *= reciprocal(weights.mean())
        overlap = (loadings.T * weights) @ loadings * strength.outer(strength).sqrt()

        training = plain_set(returns, spec)
        for horizon, targets in enumerate(training.targets):
            factor_returns = self.weigh_days(targets) @ projection @ overlap
            targets.addmm_(factor_returns, projection.T, beta=self.noise_weight, alpha=1 - self.noise_weight)
            if training.mask is not None:
                targets *= training.mask[horizon]
        return training

    def weigh_days(self, targets: Tensor) -> Tensor:
        """Divide each day, in place, by the length that it has in raw returns: the cosine there does the same."""
        return targets.mul_(reciprocal(length(targets * self.volatility)))


def prepare(returns: Tensor, spec: TargetSpec, model: ModelSettings) -> TrainingSet:
    """The training set for `returns` (dates, stocks; NaN for missing), which are not changed."""
    settings = model.transfer
    scaled = standardise(returns)
    clipped, denoiser = _clipped_returns(scaled, settings)
    training = denoiser.training_set(clipped, spec)
    if not (settings.neighbours or settings.prior):
        return training

    # What is known of each lag beyond its own correlation enters as the prior's shift.
    shift = torch.zeros(spec.depth + extra_lags(spec), dtype=torch.float64)
    if settings.neighbours:
        next_day = training if starts_with_one_day(spec) else denoiser.training_set(clipped, one_day(spec))
        shift += settings.neighbours * _neighbouring_lags(next_day, spec)
    if settings.prior:
        shift += (1 - denoiser.noise_weight) * _specific_autocorrelation(scaled, denoiser, spec, settings)
    return training._replace(prior=Prior(torch.eye(spec.depth).to(returns), over_horizons(shift, spec).to(returns)))


def _clipped_returns(scaled: Scaled, settings: TransferSettings) -> tuple[Tensor, _Denoiser]:
    """Clipping and components see half of each day's dispersion, since a wide day is often a shared move."""
    half = scaled.dispersion.sqrt()
    values = soft_clip(scaled.values * half, settings.clip)
    if not settings.scale_stocks:
        values *= scaled.volatility
    components = shared_components(values, settings.noise_edge)

    weighs_as_raw = settings.scale_stocks and settings.raw_weights
    volatility = scaled.volatility if weighs_as_raw else torch.ones_like(scaled.volatility)
    volatility = volatility * reciprocal(volatility.square().mean().sqrt())

    noise_weight = settings.noise_weight
    if isinstance(noise_weight, str):  # half the shared part of a component that is only just too weak to be seen
        threshold = math.sqrt(int(scaled.volatility.count_nonzero()) / len(values))
        noise_weight = threshold / (1 + threshold) / 2
    return scaled.with_gaps(values.mul_(half)), _Denoiser(components, volatility, noise_weight)


def _neighbouring_lags(next_day: TrainingSet, spec: TargetSpec) -> Tensor:
    """For each lag, the sum of the correlations on either side. The market's are known too well to need it."""
    targets = demean(next_day.targets[0], None if next_day.mask is None else next_day.mask[0])
    correlation = pad(lag_correlations(next_day.inputs, targets, extra_lags(spec)).correlation, (1, 1))
    return correlation[2:] + correlation[:-2]


def _specific_autocorrelation(
    scaled: Scaled, denoiser: _Denoiser, spec: TargetSpec, settings: TransferSettings
) -> Tensor:
    """The posterior mean of the autocorrelation in the part of returns that stocks do not share."""
    clip = "off" if settings.clip == "off" else _SPECIFIC_CLIP * settings.clip
    values = soft_clip(scaled.values, clip).mul_(scaled.dispersion)
    if not settings.scale_stocks:
        values *= scaled.volatility
    training = plain_set(scaled.with_gaps(values), one_day(spec))
    specific = denoiser.components.remove(denoiser.weigh_days(training.targets[0]), denoiser.components.strength)
    if training.mask is not None:
        specific *= training.mask[0]
    return posterior(lag_correlations(training.inputs, specific, extra_lags(spec)), settings).mean
