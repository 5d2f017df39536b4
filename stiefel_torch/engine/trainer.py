"""RiemannianAdam on a batch of models, each with its own rate, schedule and stopping point."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.descent import descent
from stiefel_torch.engine.loss import MeanCosineLoss
from stiefel_torch.engine.manifold import RiemannianAdam
from stiefel_torch.engine.model import FactorModel, unit
from stiefel_torch.engine.schedule import Schedule

_CUDA_STEPS_BETWEEN_CHECKS = 8  # asking whether to stop makes the host wait for the GPU


class Progress(NamedTuple):
    """The batch before a step. Tensors have the batch first; `running` is false for a model that has stopped."""

    step: int
    loss: Tensor
    gradient_norm: Tensor
    weights: Tensor
    a: Tensor
    running: Tensor


class Stop(NamedTuple):
    """Why one model's training ended, after how many steps, and at what loss."""

    reason: Literal["converged", "step limit", "not finite"]
    steps: int
    loss: float


@torch.inference_mode()
def train(
    model: FactorModel,
    loss: MeanCosineLoss,
    settings: Sequence[TrainingSettings],
    callback: Callable[[Progress], None] | None = None,
) -> list[Stop]:
    """Minimise `loss` in place. `settings` has one entry for each model, and all share their `adam_betas`.

    A model stops when the gain that is left, estimated as |gradient|² / (2 · |loss|), is within its tolerance. It then
    stands still, so it ends where it would have ended alone.
    """
    a, beta = model.A, model.beta
    twice_tolerance, limit = a.new_tensor([(2 * each.tolerance, each.steps) for each in settings]).T
    running, steps = torch.ones_like(limit, dtype=torch.bool), torch.zeros_like(limit)
    live, live_loss = torch.arange(len(settings), device=a.device), loss
    check_every = _CUDA_STEPS_BETWEEN_CHECKS if a.is_cuda else 1

    for step in range(max(each.steps for each in settings) + 1):
        beta.copy_(unit(beta, dim=-2))  # a cosine ignores beta's length, but step sizes do not
        coordinates = model()
        if live_loss is loss:
            values, slope = loss.with_slope(coordinates)
        else:
            live_values, live_slope = live_loss.with_slope(coordinates[live])
            values, slope = values.index_copy(0, live, live_values), slope.index_copy(0, live, live_slope)
        current = descent(a, beta, slope)
        far = current.norm.square() > twice_tolerance * values.abs()  # false for a NaN, which stops its model too
        running = running & far & (limit > step)
        if callback is not None:
            callback(Progress(step, values, current.norm, loss.weights(coordinates), a.detach(), running))
        if step % check_every == 0:
            if not (count := int(running.sum())):
                break
            if count <= 0.75 * len(live):
                live = running.nonzero().squeeze(1)
                live_loss = loss.select(live)
        if step == 0:
            schedule = Schedule(settings, values, current)
            groups = [{"params": [each], "eps": eps} for each, eps in zip((a, beta), schedule.epsilons, strict=True)]
            optimiser = RiemannianAdam(groups)
        for group, rate in zip(optimiser.param_groups, schedule.rates(step, current, running), strict=True):
            group.update(lr=rate, betas=schedule.betas(step))
        a.grad, beta.grad = current.a, current.beta
        optimiser.step()
        steps += running

    a.grad = beta.grad = None
    rows = torch.stack([(values + current.norm).isfinite(), ~far | (steps < limit), steps, values], 1).tolist()
    return [
        Stop("not finite" if not finite else "converged" if converged else "step limit", int(taken), value)
        for finite, converged, taken, value in rows
    ]
