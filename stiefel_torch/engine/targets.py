"""What is predicted, and which stocks count on each day."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from stiefel_torch.engine.blocks import blocks, count


class Task(NamedTuple):
    """Predict the sum of the next h returns, for each h of `horizons`, from `depth` lags.

    A stock is scored once it has the share `min_history` of those lags. The target starts `delay` periods late.
    `eligible` (stocks, days), if given, is false where a stock must not be scored, as outside the universe.
    """

    depth: int
    horizons: tuple[int, ...] = (1,)
    min_history: float = 0.5
    delay: int = 0
    eligible: Tensor | None = None
    periods_per_year: float = 252.0


def has_gaps(returns: Tensor) -> bool:
    """Whether any value is NaN, in one pass and with no temporary."""
    return bool(returns.sum().isnan())


def quoted_stocks(returns: Tensor) -> Tensor:
    """`returns` without the stocks that have none, so that a later listing cannot change an earlier fit."""
    return returns[~returns.isnan().all(1)] if has_gaps(returns) else returns


def trailing_sum(values: Tensor, window: int) -> Tensor:
    """Sums of `window` consecutive days: (stocks, days - window + 1), the first one ending on day `window` - 1."""
    running = pad(values.cumsum(-1, dtype=values.dtype), (1, 0))
    return running[..., window:] - running[..., :-window]


def least_days(min_history: float, depth: int) -> int:
    """On how many of its last `depth` days a stock must have a return to be scored."""
    return max(1, math.ceil(min_history * depth - 1e-9))


def enough_history(returns: Tensor, task: Task) -> Tensor:
    """Whether each stock can be scored, (stocks, days - depth + 1): from day `depth` to the day after the last."""
    most_missing = task.depth - least_days(task.min_history, task.depth)
    return torch.cat([trailing_sum(own.isnan().int(), task.depth) <= most_missing for (own,) in blocks(returns)])


def forward_sum(returns: Tensor, horizon: int, delay: int = 0) -> Tensor:
    """For each day, the sum of `horizon` returns from `delay` days on; NaN where one is missing or past the end."""
    if horizon == 1 and not delay:
        return returns
    return pad(returns, (0, delay + horizon - 1), value=torch.nan)[..., delay:].unfold(-1, horizon, 1).sum(-1)


def lonely_days(scored: Tensor) -> Tensor:
    """The days on which fewer than two stocks are `scored` (stocks, days). One stock's cosine is only a sign."""
    return count(scored, 0)[0] < 2


def forward_returns(returns: Tensor, task: Task) -> Tensor:
    """A new tensor of targets (horizons, stocks, days - depth), NaN wherever a stock is not scored."""
    targets = returns.new_empty(len(task.horizons), len(returns), returns.shape[1] - task.depth)
    for target, horizon in zip(targets, task.horizons, strict=True):
        target.copy_(forward_sum(returns[:, task.depth :], horizon, task.delay))
    gaps = has_gaps(returns)
    if gaps:
        targets.masked_fill_(~enough_history(returns, task)[:, :-1], torch.nan)
    if task.eligible is not None:
        targets.masked_fill_(~task.eligible[:, task.depth :], torch.nan)
    if gaps or task.eligible is not None:
        for target in targets:
            target[:, lonely_days(~target.isnan())] = torch.nan
    return targets
