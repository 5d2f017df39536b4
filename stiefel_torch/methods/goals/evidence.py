"""What a panel says about each lag: its correlation with the target, and how noisy that is."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.engine.banded import daily_products
from stiefel_torch.engine.blocks import sum_of_squares
from stiefel_torch.engine.targets import Task, trailing_sum
from stiefel_torch.methods.goals.scaling import reciprocal


class LagCorrelations(NamedTuple):
    """`correlation` (lags,) in float64 on the CPU, and the variance of an entry's sampling error."""

    correlation: Tensor
    noise: float


def lag_evidence(inputs: Tensor, targets: Tensor, extra: int = 0) -> LagCorrelations:
    """The mean over days of <x_(t-k), y_t> / |x|, where |x| is the typical length of the inputs in day t's window.

    `inputs` is (stocks, days) and `targets` (stocks, days - depth); there are depth + `extra` lags. The noise
    comes from the scatter between days. Short lags have the most, and lag k counts 1 / k in its average.
    """
    depth = inputs.shape[1] - targets.shape[1]
    window = trailing_sum(sum_of_squares(inputs, 0)[0, :-1].double(), depth).clamp_min(0) / depth
    products = daily_products(pad(inputs, (extra, 0)) if extra else inputs, targets)
    products *= reciprocal(window.sqrt()).to(products)[:, None]
    days = max(1, int(((targets.amax(0) != 0) | (targets.amin(0) != 0)).sum()))
    correlation = products.sum(0).to("cpu", torch.float64) / days
    scatter = (sum_of_squares(products, 0)[0].to(correlation) / days - correlation.square())[:depth]
    importance = 1 / torch.arange(1, depth + 1, dtype=torch.float64)
    return LagCorrelations(correlation, max(float(scatter @ importance / importance.sum()) / days, 1e-12))


def one_day(task: Task) -> Task:
    """The task whose evidence serves every horizon and delay. Its days do not overlap, so nor do their errors."""
    return task._replace(horizons=(1,), delay=0)


def starts_with_one_day(task: Task) -> bool:
    """Whether the task's first target is that of `one_day`."""
    return task.horizons[0] == 1 and not task.delay


def extra_lags(task: Task) -> int:
    """How far past the depth the one-day evidence must reach."""
    return task.delay + max(task.horizons) - 1


def over_horizons(correlation: Tensor, task: Task) -> Tensor:
    """(horizons, depth) from one-day correlations.

    A sum of h returns that starts d days late meets lag k at the lags from k + d to k + d + h - 1.
    """
    late = correlation[task.delay :]
    return torch.stack([trailing_sum(late, each)[: task.depth] / each**0.5 for each in task.horizons])
