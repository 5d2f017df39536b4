"""The `forecast` goal. What stocks share on past dates is mostly noise for later ones, so a prior does much."""

import torch
from torch import Tensor

from stiefel_torch.config.goals import ForecastSettings
from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.objective import Prior
from stiefel_torch.engine.targets import Task
from stiefel_torch.methods.goals.components import Components, shared_components
from stiefel_torch.methods.goals.evidence import extra_lags, lag_evidence, one_day, over_horizons, starts_with_one_day
from stiefel_torch.methods.goals.posterior import posterior
from stiefel_torch.methods.goals.scaling import lengths, reciprocal, soft_clip, standardise
from stiefel_torch.methods.goals.training_set import TrainingSet, plain_set

# These four were chosen on the daily markets of docs/goals.md.
_HALF_LIVES, _LEAST_HALF_LIFE = 6, 170  # `auto` fits this many into the days predicted, unless they would be shorter
# Every lag keeps a little gain: the optimiser can then reach any filter, and horizons that must share factors are
# compared fairly at all lags. It is that of a white prior with this variance, up to a limit.
_WHITE_VARIANCE, _MOST_WHITE_GAIN = 5e-7, 0.02
_WEEKS = 53  # the most in a year


def prepare(returns: Tensor, task: Task, model: ModelSettings) -> TrainingSet:
    """The training set for `returns` (stocks, days; NaN for missing), which are not changed."""
    settings = model.forecast
    panel, components = _scaled_panel(returns, settings)
    training = _weighted_set(panel, task, components, settings)
    if not settings.prior:
        return training
    next_day = training if starts_with_one_day(task) else _weighted_set(panel, one_day(task), components, settings)
    evidence = lag_evidence(training.inputs, next_day.targets[0], extra_lags(task))
    mean, gain = posterior(evidence, settings)
    depth, lags = task.depth, slice(task.delay, task.delay + task.depth)
    measured = [
        evidence.correlation[:depth]
        if horizon == 1 and not task.delay
        else lag_evidence(training.inputs, targets).correlation
        for horizon, targets in zip(task.horizons, training.targets, strict=True)
    ]
    white_gain = min(_WHITE_VARIANCE / evidence.noise, _MOST_WHITE_GAIN)
    basis = torch.linalg.cholesky(gain[lags, lags] + white_gain * torch.eye(depth))
    # On white inputs the optimum is basis · (basisᵀ · measured + shift), and this shift makes it the posterior mean.
    wanted = torch.linalg.solve_triangular(basis.T, over_horizons(mean, task), upper=True, left=False)
    shift = wanted - torch.stack(measured) @ basis
    return training._replace(prior=Prior(basis.to(returns), shift.to(returns)))


def _scaled_panel(returns: Tensor, settings: ForecastSettings) -> tuple[Tensor, Components]:
    scaled = standardise(returns)
    values = soft_clip(scaled.values, settings.clip)
    if not settings.scale_stocks:
        values *= scaled.stock
    components = shared_components(values, settings.noise_edge)
    if not settings.scale_days:
        values *= scaled.day
    return scaled.with_gaps(values), components


def _weighted_set(panel: Tensor, task: Task, components: Components, settings: ForecastSettings) -> TrainingSet:
    """The plain set with whitened targets, whose lengths fall with their age and have a mean of one."""
    training = plain_set(panel, task)
    for horizon, targets in enumerate(training.targets):
        components.remove(targets, _whitening(training, task, settings.whitening) * components.strength)
        if training.mask is not None:
            targets.masked_fill_(~training.mask[horizon], 0.0)
        size = lengths(targets, 0)[0]
        targets *= _recency(size > 0, settings.half_life).to(size) * reciprocal(size)
    return training


def _whitening(training: TrainingSet, task: Task, setting: float | str) -> float:
    """How far components are cut. `auto` is days / (days + stocks), and zero for weekly or slower data.

    Components are found on the very days that are fitted. Where stocks outnumber days they are mixes of a few days'
    returns, so a return that persists is itself a component, and cutting it erases the signal. And over weeks and
    months what stocks share is no mere noise: industries have momentum (Moskowitz and Grinblatt, 1999).
    """
    if not isinstance(setting, str):
        return setting
    stocks, days = training.inputs.shape
    return days / (days + stocks) if task.periods_per_year > _WEEKS else 0.0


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
