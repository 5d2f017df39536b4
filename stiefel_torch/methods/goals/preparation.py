"""From a panel to the training set of the settings' goal."""

from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor

from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.data.doubts import Doubt
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.market import remove_market
from stiefel_torch.engine.targets import Task, enough_history, has_gaps
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.returns import by_stock, group_codes, returns_tensor
from stiefel_torch.methods.filters import task_of
from stiefel_torch.methods.goals.crashes import with_crash_risk
from stiefel_torch.methods.goals.training_set import TrainingSet

MIN_STOCKS, MIN_DAYS = 2, 10  # the days are those left to predict, after the lags, the delay and the longest horizon


def days_needed(settings: ModelSettings) -> int:
    """The fewest returns of each stock that a fit can use."""
    return settings.depth + settings.delay + max(settings.horizons) - 1 + MIN_DAYS


def check_size(returns: Tensor, settings: ModelSettings) -> None:
    """Refuse `returns` (stocks, days) that are too small to fit on."""
    stocks, days = returns.shape
    if stocks < MIN_STOCKS:
        raise StiefelError(f"too few stocks: the data have {stocks}, and a cosine across stocks needs {MIN_STOCKS}")
    if days < days_needed(settings):
        late = f" and delay {settings.delay}" if settings.delay else ""
        raise StiefelError(
            f"too few days: the data have {days} returns for each stock, and depth {settings.depth} with horizon "
            f"{max(settings.horizons)}{late} needs {days_needed(settings)}; lower depth or bring more history"
        )


def prepare(data: Panel, settings: ModelSettings, device: torch.device) -> TrainingSet:
    """The data as the goal wants them."""
    training = resolve_name(GOALS[settings.goal].prepare)(*_sound_returns(data, settings, device), settings)
    if not training.lengths.any(-1).all():
        raise StiefelError(_why_no_target(data, settings))
    return training


def _sound_returns(data: Panel, settings: ModelSettings, device: torch.device) -> tuple[Tensor, Task]:
    """The returns without doubtful values or the market's move, and a task that has only members as targets."""
    as_read = returns_tensor(data).to(device, getattr(torch, settings.dtype))
    members = None if data.eligible is None else by_stock(data.eligible[:-1]).to(device)
    doubts = None if data.doubts is None else by_stock(data.doubts).to(device)
    groups = group_codes(data, settings)
    gaps = has_gaps(as_read)
    if gaps:  # a stock that is listed later must not change an earlier fit
        kept = ~as_read.isnan().all(1)
        as_read = as_read[kept]
        members, doubts = (None if each is None else each[kept] for each in (members, doubts))
        groups = None if groups is None else groups[kept.to(groups.device)]
    check_size(as_read, settings)

    task = task_of(settings)._replace(eligible=members, periods_per_year=data.summary.periods_per_year)
    returns = as_read.contiguous() if doubts is None else as_read.masked_fill(doubts.bool(), torch.nan)
    returns = remove_market(returns, settings.market_removal, settings.depth, groups, members)
    if doubts is not None:
        # A doubtful return is neither input nor target, but it counts as history, as it does when predicting.
        eligible = torch.ones_like(doubts, dtype=torch.bool) if members is None else members.clone()
        if gaps:
            eligible[:, task.depth :] &= enough_history(as_read, task)[:, :-1]
        task = task._replace(min_history=0.0, eligible=eligible)
        large = (doubts == Doubt.SPLIT) | (doubts == Doubt.LIMIT)
        returns = with_crash_risk(returns, as_read, large, eligible, task.depth)
    return returns, task


def preparation_of(settings: ModelSettings) -> str:
    """What models of one shape must also have in common to share their training set."""
    return settings.model_dump_json(exclude={"training", "factors", "seed"})


def _why_no_target(data: Panel, settings: ModelSettings) -> str:
    missing = np.isnan(data.returns.to_numpy()).mean()
    if not missing:
        outside = "" if data.members is None else " in data.universe"
        return f"nothing to learn from: no day has two stocks{outside} with returns that move and are not doubtful"
    return (
        f"nothing to learn from: {missing:.0%} of the returns are missing, and no day has two stocks that move and "
        f"have min_history = {settings.min_history} of their {settings.depth} lags; lower min_history or depth"
    )
