"""The `forecast` goal. What stocks share on past dates is mostly noise for later ones, so a prior does much."""

import torch
from torch import Tensor

from stiefel_torch.config.goals import ForecastSettings
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.fast.objective import Prior
from stiefel_torch.inputs.targets import TargetSpec
from stiefel_torch.maths.components import Components, shared_components
from stiefel_torch.maths.cross_section import length, reciprocal
from stiefel_torch.methods.goals.correlations import (
    extra_lags,
    lag_correlations,
    one_day,
    over_horizons,
    starts_with_one_day,
)
from stiefel_torch.methods.goals.posterior import posterior
from stiefel_torch.methods.goals.scaling import soft_clip, standardise
from stiefel_torch.methods.goals.training_set import TrainingSet, plain_set

# These four were chosen on the daily markets of docs/evidence.md.
_HALF_LIVES, _LEAST_HALF_LIFE = 6, 170  # `auto` fits this many into the days predicted, unless they would be shorter
# A lag's gain is the share of its measured correlation that the posterior believes. Every lag keeps a little, so that
# the optimiser can reach any filter, and horizons that must share factors are compared fairly at all lags. That least
# gain is what a prior of independent lags with this variance would give, up to a limit.
_WHITE_VARIANCE, _MOST_WHITE_GAIN = 5e-7, 0.02

_WEEKS = 53  # the most in a year


def prepare(returns: Tensor, spec: TargetSpec, model: ModelSettings) -> TrainingSet:
    """The training set for `returns` (dates, stocks; NaN for missing), which are not changed."""
    settings = model.forecast
    scaled, components = _scaled_returns(returns, settings)
    training = _weighted_set(scaled, spec, components, settings)
    if not settings.prior:
        return training
    next_day = training if starts_with_one_day(spec) else _weighted_set(scaled, one_day(spec), components, settings)
    return training._replace(prior=_prior(training, next_day.targets[0], spec, settings))


def _scaled_returns(returns: Tensor, settings: ForecastSettings) -> tuple[Tensor, Components]:
    scaled = standardise(returns)
    values = soft_clip(scaled.values, settings.clip)
    if not settings.scale_stocks:
        values *= scaled.volatility
    components = shared_components(values, settings.noise_edge)
    if not settings.scale_days:
        values *= scaled.dispersion
    return scaled.with_gaps(values), components


def _weighted_set(returns: Tensor, spec: TargetSpec, components: Components, settings: ForecastSettings) -> TrainingSet:
    """The plain set with whitened targets, whose lengths fall with their age and have a mean of one."""
    training = plain_set(returns, spec)
    share_cut = _whitening(returns, spec, settings.whitening) * components.strength
    for horizon, targets in enumerate(training.targets):
        components.remove(targets, share_cut)
        if training.mask is not None:
            targets.masked_fill_(~training.mask[horizon], 0.0)
        lengths = length(targets)
        targets *= _recency(lengths > 0, settings.half_life).to(lengths) * reciprocal(lengths)
    return training


def _prior(training: TrainingSet, next_day_targets: Tensor, spec: TargetSpec, settings: ForecastSettings) -> Prior:
    """The change of coordinates under which the best filter on white returns is the posterior mean."""
    one_day_correlations = lag_correlations(training.inputs, next_day_targets, extra_lags(spec))
    mean, gain = posterior(one_day_correlations, settings)

    lags = slice(spec.delay, spec.delay + spec.depth)
    white_gain = min(_WHITE_VARIANCE / one_day_correlations.noise, _MOST_WHITE_GAIN)
    basis = torch.linalg.cholesky(gain[lags, lags] + white_gain * torch.eye(spec.depth))

    # The optimum is basis · (basisᵀ · measured + shift), and this shift makes that the posterior mean.
    measured = [
        one_day_correlations.correlation[: spec.depth]
        if horizon == 1 and not spec.delay
        else lag_correlations(training.inputs, targets).correlation
        for horizon, targets in zip(spec.horizons, training.targets, strict=True)
    ]
    wanted = torch.linalg.solve_triangular(basis.T, over_horizons(mean, spec), upper=True, left=False)
    shift = wanted - torch.stack(measured) @ basis
    return Prior(basis.to(training.inputs), shift.to(training.inputs))


def _whitening(returns: Tensor, spec: TargetSpec, setting: float | str) -> float:
    """How far components are cut. `auto` is days / (days + stocks), and zero for weekly or slower data.

    Components are found on the very days that are fitted. Where stocks outnumber days they are mixes of a few days'
    returns, so a return that persists is itself a component, and cutting it erases the signal. And over weeks and
    months what stocks share is no mere noise: industries have momentum (Moskowitz and Grinblatt, 1999).
    """
    if not isinstance(setting, str):
        return setting
    days, stocks = returns.shape
    return days / (days + stocks) if spec.periods_per_year > _WEEKS else 0.0


def _recency(counted: Tensor, half_life: float | str) -> Tensor:
    """Each day's weight. Only days with a target are `counted`, and only they add to an earlier day's age."""
    days = int(counted.sum())
    if half_life == "off" or not days:
        return counted
    if isinstance(half_life, str):
        half_life = max(days / _HALF_LIVES, _LEAST_HALF_LIFE)
    age = days - counted.cumsum(0)
    weights = 0.5 ** (age / half_life) * counted
    return weights * (days / weights.sum())
