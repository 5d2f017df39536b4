"""From a panel to the training set of the settings' goal."""

import torch
from torch import Tensor

from stiefel_torch.config.base import resolve
from stiefel_torch.config.model import GOALS, ModelSettings
from stiefel_torch.data.panel import Panel
from stiefel_torch.engine.market import remove_market
from stiefel_torch.engine.targets import quoted_stocks
from stiefel_torch.errors import StiefelError
from stiefel_torch.inputs.returns import returns_tensor
from stiefel_torch.methods.filters import task_of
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


def returns_of(data: Panel | Tensor) -> Tensor:
    return data if isinstance(data, Tensor) else returns_tensor(data)


def prepare(data: Panel, settings: ModelSettings, device: torch.device) -> TrainingSet:
    """The data as the goal wants them."""
    returns = quoted_stocks(returns_of(data).to(device, getattr(torch, settings.dtype)))
    check_size(returns, settings)
    returns = remove_market(returns.contiguous(), settings.market_removal, settings.depth)
    training = resolve(GOALS[settings.goal].prepare)(returns, task_of(settings), settings)
    if not training.lengths.any(-1).all():
        raise StiefelError(_why_no_target(returns, settings))
    return training


def preparation_of(settings: ModelSettings) -> str:
    """What models of one shape must also have in common to share their training set."""
    return settings.model_dump_json(exclude={"training", "factors", "seed"})


def _why_no_target(returns: Tensor, settings: ModelSettings) -> str:
    if not (missing := float(returns.isnan().float().mean())):
        return "nothing to learn from: no day has a return that moves, once `market` is applied"
    return (
        f"nothing to learn from: {missing:.0%} of the returns are missing, and no day has two stocks that move and "
        f"have min_history = {settings.min_history} of their {settings.depth} lags; lower min_history or depth"
    )
