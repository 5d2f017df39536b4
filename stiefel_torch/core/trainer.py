"""RiemannianAdam on a batch of models, each with its own rate, schedule and stopping point."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.core.loss import MeanCosineLoss
from stiefel_torch.core.manifold import RiemannianAdam
from stiefel_torch.core.model import FactorModel
from stiefel_torch.core.schedule import Schedule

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
    groups = [{"params": [a]}, {"params": [beta]}]
    optimiser = RiemannianAdam(groups, betas=tuple(settings[0].adam_betas), eps=1e-12)
    schedule = Schedule(settings, a)
    twice_tolerance, limit = a.new_tensor([(2 * each.tolerance, each.steps) for each in settings]).T
    running = torch.ones_like(limit, dtype=torch.bool)
    steps = torch.zeros_like(limit)
    live, live_loss = torch.arange(len(settings), device=a.device), loss
    check_every = _CUDA_STEPS_BETWEEN_CHECKS if a.is_cuda else 1

    for step in range(max(each.steps for each in settings) + 1):
        coordinates = model()
        if live_loss is loss:
            values, slope = loss.with_slope(coordinates)
        else:
            live_values, live_slope = live_loss.with_slope(coordinates[live])
            values, slope = values.index_copy(0, live, live_values), slope.index_copy(0, live, live_slope)
        norm = _gradient_norm(a, beta, coordinates, slope)
        # A NaN compares false, and so stops its model too.
        running = running & (norm * norm > twice_tolerance * values.abs()) & (limit > step)
        if callback is not None:
            callback(Progress(step, values, norm, loss.weights(coordinates), a.detach(), running))
        if step % check_every == 0:
            if not (count := int(running.sum())):
                break
            if count <= 0.75 * len(live):
                live = running.nonzero().squeeze(1)
                live_loss = loss.select(live)
        steps += running
        a.grad, beta.grad = slope.mT @ beta.mT, a.mT @ slope.mT
        for group, rate in zip(optimiser.param_groups, schedule.rates(step, values, norm, slope, running), strict=True):
            group["lr"] = rate
        optimiser.step()

    a.grad = beta.grad = None
    close = norm * norm <= twice_tolerance * values.abs()
    rows = torch.stack([(values + norm).isfinite(), close | (steps < limit), steps, values], 1).tolist()
    return [
        Stop("not finite" if not finite else "converged" if converged else "step limit", int(taken), value)
        for finite, converged, taken, value in rows
    ]


def _gradient_norm(a: Tensor, beta: Tensor, coordinates: Tensor, slope: Tensor) -> Tensor:
    """The length of the loss's slope in the heads' directions, over the moves that the factors allow."""
    heads, factors = beta.shape[-1], beta.shape[-2]
    if heads <= factors:  # every set of weights can be reached
        size = torch.linalg.vector_norm(coordinates, dim=-1, keepdim=True)
        return torch.linalg.vector_norm(slope * size, dim=(1, 2)) * math.sqrt(heads)
    inside = slope @ a
    outside = torch.linalg.qr(beta.mT).Q.mT @ (slope - inside @ a.mT)
    return (heads * (inside.square().sum((1, 2)) + outside.square().sum((1, 2)))).sqrt()
