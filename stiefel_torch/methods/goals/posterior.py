"""The posterior mean of the lags' true correlations, under a mixture of priors weighed by marginal likelihood.

A true correlation is the sum of a centre (fading reversal and momentum, each present or not), a curve that is smooth
in log lag, and rare spikes. The sampling error is taken as white, so each Gaussian is diagonal in its kernel's basis.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.goals import GoalSettings
from stiefel_torch.methods.goals.correlations import LagCorrelations

# Each table gives the values that `auto` weighs, with their prior probabilities. They were chosen on the markets of
# docs/evidence.md, and leave some weight on effects far larger than any found there.
_REVERSALS = {0.04: 0.2, 0.02: 0.6, 0.0: 0.2}
_MOMENTA = {0.0008: 0.97, 0.0: 0.03}
_SPREADS = {0.012: 0.8, 0.03: 0.17, 0.1: 0.025, 0.3: 0.005}
_FLOORS = {0.0: 0.85, 0.1: 0.1, 0.3: 0.05}  # the spread that never fades, over that at lag 1
_SPIKE_SHARES = {0.0: 0.65, 0.004: 0.3, 0.03: 0.04, 0.2: 0.008, 1.0: 0.002}
_SPIKE_SIZES = (0.7, 1.5, 3.0, 6.0, 20.0)  # in standard errors
_MOMENTUM_LAGS = 252  # a year of days, the usual span of momentum (Jegadeesh and Titman, 1993)
_KNOT_RATIO = 1.25  # about the shortest range of the curve, in `_kernel`


class Posterior(NamedTuple):
    """The mean (lags,), and its symmetric sensitivity (lags, lags) to the measured correlations."""

    mean: Tensor
    gain: Tensor


def posterior(correlations: LagCorrelations, settings: GoalSettings) -> Posterior:
    """Fit the curve and the spikes in turn, each to what the other leaves."""
    measured, noise = correlations
    spikes = torch.zeros_like(measured)
    for _ in range(2):
        curve = _curve(measured - spikes, noise, settings)
        kept = _spike_gain((measured - curve.mean) / math.sqrt(noise), settings.spikes)
        spikes = kept * (measured - curve.mean)
    rest = (1 - kept).sqrt()
    return Posterior(curve.mean + spikes, curve.gain * rest * rest[:, None] + kept.diag())


def _curve(measured: Tensor, noise: float, settings: GoalSettings) -> Posterior:
    """The posterior of the smooth part: a mean over every centre, spread and floor, weighed by how well each fits."""
    centres, centre_odds = _centres(len(measured), settings)
    spreads, spread_odds = _choices(_SPREADS, settings.spread)
    surprise = measured - centres  # (centres, lags)
    families, odds = [], []
    for floor, probability in _FLOORS.items():
        shapes, variances = _kernel(len(measured), floor)
        signal = spreads[:, None] ** 2 * variances / noise  # (spreads, shapes)
        gain = signal / (1 + signal)
        scores = surprise @ shapes  # (centres, shapes)
        unexplained = surprise.square().sum(1, keepdim=True) - scores.square() @ gain.T
        misfit = unexplained / noise + signal.log1p().sum(1)  # minus twice the log marginal likelihood
        odds.append(math.log(probability) + centre_odds[:, None] + spread_odds - misfit / 2)
        families.append((shapes, gain, scores))
    weights = torch.stack(odds).flatten().softmax(0).view(len(odds), len(centres), -1)
    mean = weights.sum((0, 2)) @ centres
    sensitivity = measured.new_zeros(len(measured), len(measured))
    for weight, (shapes, gain, scores) in zip(weights, families, strict=True):
        weighted = weight @ gain  # (centres, shapes)
        mean += shapes @ (weighted * scores).sum(0)
        sensitivity.addmm_(shapes * weighted.sum(0), shapes.T)
    return Posterior(mean, sensitivity)


def _spike_gain(errors: Tensor, share: float | str) -> Tensor:
    """The share of each lag's residual, given in standard errors, that is a real effect."""
    shares, share_odds = _choices(_SPIKE_SHARES, share)
    shares = shares[:, None, None]
    signal = errors.new_tensor(_SPIKE_SIZES)[:, None] ** 2
    gain = signal / (1 + signal)
    # Log likelihoods (shares, sizes, lags), against that of no spike: of a spike, and of a spike or none.
    spike = shares.log() + (gain * errors.square() - signal.log1p()) / 2
    either = torch.logaddexp(spike, (-shares).log1p())
    weights = (either.sum(2) + share_odds[:, None]).flatten().softmax(0)
    probability = (spike - either).exp()
    return weights @ (probability * gain).flatten(0, 1)


def _centres(lags: int, settings: GoalSettings) -> tuple[Tensor, Tensor]:
    """Every pairing of a reversal with a momentum, (centres, lags), and its log prior probability."""
    lag = torch.arange(1, lags + 1, dtype=torch.float64)
    reversals, reversal_odds = _choices(_REVERSALS, settings.reversal)
    momenta, momentum_odds = _choices(_MOMENTA, settings.momentum)
    centres = momenta[:, None] * (lag <= _MOMENTUM_LAGS) - reversals[:, None, None] / lag
    return centres.flatten(0, 1), (reversal_odds[:, None] + momentum_odds).flatten()


def _choices(automatic: dict[float, float], setting: float | str) -> tuple[Tensor, Tensor]:
    """A setting's candidate values and their log prior probabilities; a pinned setting has one."""
    table = automatic if isinstance(setting, str) else {setting: 1.0}
    values, probabilities = torch.tensor(list(table.items()), dtype=torch.float64).T
    return values, probabilities.log()


@lru_cache(maxsize=8)
def _kernel(lags: int, floor: float) -> tuple[Tensor, Tensor]:
    """The eigenvectors (lags, shapes) and eigenvalues of a smooth curve's covariance, for a spread of one.

    The curve is u / lag + floor · v. Both are Ornstein-Uhlenbeck processes in log lag, u with a range of 1 and v of
    0.25, and are linear between geometric knots.
    """
    lag = torch.arange(1, lags + 1, dtype=torch.float64)
    count = math.ceil(math.log(lags + 1, _KNOT_RATIO)) + 1
    knots = (_KNOT_RATIO ** torch.arange(count + 1, dtype=torch.float64)).round().unique().log()
    above = torch.bucketize(lag.log(), knots, right=True)
    part = (lag.log() - knots[above - 1]) / knots.diff()[above - 1]
    identity = torch.eye(len(knots), dtype=torch.float64)
    between = identity[above - 1].lerp(identity[above], part[:, None])
    distance = (knots - knots[:, None]).abs()
    fading, lasting = (between @ torch.linalg.cholesky(torch.exp(-distance / reach)) for reach in (1.0, 0.25))
    root = torch.cat([fading / lag[:, None], floor * lasting], 1)
    shapes, sizes, _ = torch.linalg.svd(root, full_matrices=False)
    return shapes, sizes.square()
