"""The one training loop. Its optimiser is geoopt's RiemannianAdam, unless another is chosen in `optimizers.py`."""

import itertools
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stiefel_torch.engine.manifold import is_intact
from stiefel_torch.engine.optimizers import take_step
from stiefel_torch.engine.schedules import Schedule

Reason = Literal["converged", "step limit", "stopped early", "not finite"]


class Progress(NamedTuple):
    """The model after `step` steps. If `is_last`, no more will be taken."""

    step: int
    loss: float
    gradient_norm: float
    is_last: bool


class Stop(NamedTuple):
    """Why training ended, after how many steps, and at what loss."""

    reason: Reason
    steps: int
    loss: float


def train(
    model: nn.Module,
    objective: Callable[[Any, Any], Tensor],
    optimizer: Optimizer,
    *,
    steps: int,
    schedule: Schedule | None = None,
    batches: Iterable[Any] | None = None,
    converged: Callable[[int, float, float], bool] | None = None,
    callback: Callable[[Progress], bool | None] | None = None,
) -> Stop:
    """Minimise `objective(model, batch)` in place, in at most `steps` steps of `optimizer`.

    Args:
        schedule: Sets the optimiser's rates. By default they stay as they are.
        batches: What the objective is given at each step; by default, None.
        converged: Says from the step, the loss and the gradient's norm whether to stop.
        callback: Is called before each step, and after the last. It stops training by returning True.
    """
    schedule = schedule or Schedule(optimizer)
    reason: Reason | None = None
    has_moved = True
    for step, batch in enumerate(itertools.repeat(None) if batches is None else batches):
        evaluate = partial(_loss_with_gradient, model, objective, batch)
        loss = evaluate()
        gradient_norm = schedule.gradient_norm()

        if not math.isfinite(loss + gradient_norm):
            return Stop("not finite", step, loss)
        if not has_moved or (converged and converged(step, loss, gradient_norm)):
            reason = "converged"
        elif step == steps:
            reason = "step limit"
        if callback and callback(Progress(step, loss, gradient_norm, is_last=reason is not None)):
            reason = reason or "stopped early"
        if reason:
            break

        schedule.before_step(step, loss)
        has_moved = take_step(optimizer, evaluate)
        schedule.after_step()

    model.zero_grad()
    return Stop((reason or "step limit") if is_intact(model) else "not finite", step, loss)


@torch.enable_grad()
def _loss_with_gradient(model: nn.Module, objective: Callable[[Any, Any], Tensor], batch: Any) -> float:
    """The loss. Its gradient is left in the parameters."""
    model.zero_grad()
    loss = objective(model, batch).sum()
    loss.backward()
    return loss.item()
