"""What a panel says about each lag: its correlation with the target, and how noisy that is."""

from typing import NamedTuple

import torch
from torch import Tensor

from stiefel_torch.inputs.targets import TargetSpec
from stiefel_torch.maths.cross_section import length, reciprocal
from stiefel_torch.maths.lags import lagged_products
from stiefel_torch.maths.time_series import pad_dates, trailing_sum


class LagCorrelations(NamedTuple):
    """`correlation` (lags,) in float64 on the CPU, and the variance of an entry's sampling error."""

    correlation: Tensor
    noise: float


def lag_correlations(inputs: Tensor, targets: Tensor, extra: int = 0) -> LagCorrelations:
    """The mean over days of <x_(t-k), y_t> / |x|, where |x| is the typical length of the inputs in day t's window.

    The noise comes from the scatter between days. Short lags have the most, and lag k counts 1 / k in its average.

    Args:
        inputs: (dates, stocks).
        targets: (dates - depth, stocks).
        extra: How many lags to measure beyond the depth.
    """
    depth = len(inputs) - len(targets)
    mean_squares = trailing_sum(length(inputs[:-1]).double().square(), depth)[depth - 1 :].clamp_min(0) / depth
    daily = lagged_products(pad_dates(inputs, extra) if extra else inputs, targets)
    daily *= reciprocal(mean_squares.sqrt()).to(daily)

    days = max(1, int(length(targets).count_nonzero()))
    correlation = daily.sum(0).to("cpu", torch.float64) / days
    scatter = (daily.square().sum(0).to(correlation) / days - correlation.square())[:depth]
    importance = 1 / torch.arange(1, depth + 1, dtype=torch.float64)
    noise = float(scatter @ importance / importance.sum()) / days
    return LagCorrelations(correlation, max(noise, 1e-12))


def one_day(spec: TargetSpec) -> TargetSpec:
    """The target whose correlations serve every horizon and delay. Its days do not overlap, so nor do their errors."""
    return spec._replace(horizons=(1,), delay=0)


def starts_with_one_day(spec: TargetSpec) -> bool:
    """Whether the spec's first target is that of `one_day`."""
    return spec.horizons[0] == 1 and not spec.delay


def extra_lags(spec: TargetSpec) -> int:
    """How far past the depth the one-day correlations must reach."""
    return spec.delay + max(spec.horizons) - 1


def over_horizons(correlation: Tensor, spec: TargetSpec) -> Tensor:
    """Correlations (horizons, depth) with each horizon's target, from those with one day's.

    A sum of h returns that starts d days late meets lag k at the lags from k + d to k + d + h - 1.
    """
    late = correlation[spec.delay :]
    sums = [late.unfold(0, horizon, 1).sum(1)[: spec.depth] / horizon**0.5 for horizon in spec.horizons]
    return torch.stack(sums)
