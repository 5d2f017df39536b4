"""Losses as torch functions of `prediction`, `target` and a boolean `mask`, each (periods, stocks).

Those here also take a batch of predictions (..., periods, stocks), and then return (...).
"""

import inspect
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from stiefel_torch.config.training import LOSSES, TrainingSettings
from stiefel_torch.engine.cosine import inverse_length
from stiefel_torch.errors import StiefelError

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]


def cosine(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Minus the mean, over periods with a target, of <S_t, y_t> / (|S_t| |y_t|)."""
    prediction, target = prediction * mask, target * mask
    overlap = (prediction * target).sum(-1)
    over_target = inverse_length(target.square().sum(-1))
    cosines = overlap * inverse_length(prediction.square().sum(-1)) * over_target
    return -cosines.sum(-1) / (over_target > 0).sum(-1).clamp_min(1)


def mse(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """The mean of (S - y)² over the cells of the mask."""
    return ((prediction - target) * mask).square().sum((-2, -1)) / mask.sum((-2, -1)).clamp_min(1)


def rank_correlation(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Minus the mean over periods of a smooth Spearman correlation.

    The target's ranks are exact. A prediction's rank is taken as Φ(z), where z is its z-score in the period: the rank
    that it would have among normal predictions. Unlike a sum over pairs of stocks, that takes linear time.
    """
    count = mask.sum(-1, keepdim=True).clamp_min(1)

    def centred(values: Tensor) -> Tensor:
        return (values - (values * mask).sum(-1, keepdim=True) / count) * mask

    deviation = centred(prediction)
    z = deviation * inverse_length(deviation.square().sum(-1)).unsqueeze(-1) * count.sqrt()
    return cosine(centred(torch.special.ndtr(z)), centred(_ranks(target, mask)), mask)


def _ranks(values: Tensor, mask: Tensor) -> Tensor:
    """Each value's rank among the period's masked ones, up to a constant. Ties share their mean rank."""
    values = values.masked_fill(~mask, torch.inf).contiguous()
    ordered = values.sort(-1).values
    return (torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)).to(values.dtype) / 2


def loss_for(settings: TrainingSettings, own: Loss | None = None) -> Loss:
    """The user's `own` loss, or else the one that the settings name.

    One that takes no mask, such as `torch.nn.MSELoss()`, is given the scored cells alone.
    """
    if own is None:
        return LOSSES[settings.loss]
    return own if _takes_mask(own) else partial(_on_scored_cells, own)


def _takes_mask(loss: Callable[..., Tensor]) -> bool:
    parameters = inspect.signature(loss.forward if isinstance(loss, torch.nn.Module) else loss).parameters
    needed = [each for each in parameters.values() if each.default is each.empty and each.kind < each.VAR_POSITIONAL]
    return "mask" in parameters or len(needed) != 2


def _on_scored_cells(loss: Callable[..., Tensor], prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    return loss(prediction[mask], target[mask])


def each_loss(loss: Loss, predictions: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """The loss of each of `predictions` (count, periods, stocks). `target` and `mask` may be shared by all."""
    if loss in (cosine, mse, rank_correlation):
        return loss(predictions, target, mask)
    cases = zip(predictions, target.expand_as(predictions), mask.expand_as(predictions), strict=True)
    return torch.stack([scalar(loss(*case), "loss", predictions) for case in cases])


def scalar(value: object, name: str, argument: Tensor) -> Tensor:
    """What a user's function returned for `argument`, unless it cannot be minimised."""
    if not isinstance(value, Tensor) or value.numel() != 1:
        found = f"the shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
        raise StiefelError(f"{name} must return a torch scalar, but it returned {found}")
    if torch.is_grad_enabled() and argument.requires_grad and not value.requires_grad:
        raise StiefelError(f"{name} has no gradient: it must be a differentiable torch function of its arguments")
    return value.reshape(())
