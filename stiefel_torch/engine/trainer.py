"""The one training loop."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stiefel_torch.engine.manifold import geoopt, is_orthonormal, orthonormality_error, place_on
from stiefel_torch.engine.steppers import Stepper

_GPU_STEPS_BETWEEN_CHECKS = 8  # asking whether to stop makes the host wait for the GPU
_OFF_THE_MANIFOLD = 0.01  # float32 drifts by about 1e-5; a retraction that overflowed is off by about 1

Reason = Literal["converged", "step limit", "stopped early", "not finite"]


class Progress(NamedTuple):
    """The models before a step. `running` is false for one that has stopped, and at most `live` are running."""

    step: int
    loss: Tensor
    gradient_norm: Tensor
    running: Tensor
    live: int


class Stop(NamedTuple):
    """Why one model's training ended, after how many steps, and at what loss."""

    reason: Reason
    steps: int
    loss: float


@torch.no_grad()
def train(
    model: nn.Module,
    objective: Callable[[Any, Any], Tensor],
    optimizer: Optimizer | Stepper,
    *,
    steps: int | Sequence[int],
    converged: Callable[[int, Tensor, Tensor], Tensor] | None = None,
    manifold: geoopt.Manifold | None = None,
    batches: Iterable[Any] | None = None,
    callback: Callable[[Progress], bool | None] | None = None,
    autograd: bool = True,
) -> list[Stop]:
    """Minimise `objective(model, batch)` in place.

    Args:
        model: One model, or several that train side by side: every parameter then has the models first.
        objective: Returns a scalar, or a loss for each model.
        optimizer: A torch optimiser of the model's parameters, or a stepper that also sets its rates.
        steps: The most steps, for all models or for each. One that has stopped stands still.
        converged: From the step, the losses and the gradients' norms, says which models may stop.
        manifold: Replaces that of the model's manifold parameters.
        batches: What the objective is given at each step, such as `shuffled_batches`; None each time by default.
        callback: Called before each step, and after the last. It ends training by returning True.
        autograd: False if `objective` sets the parameters' gradients itself.
    """
    stepper = optimizer if isinstance(optimizer, Stepper) else Stepper(optimizer)
    if manifold is not None:
        place_on(manifold, model)
    parameters = list(model.parameters())
    limit = parameters[0].new_tensor(steps)
    last_step = steps if isinstance(steps, int) else max(steps)
    check_every = _GPU_STEPS_BETWEEN_CHECKS if parameters[0].is_cuda else 1
    evaluate = functools.partial(_by_autograd, objective) if autograd else objective
    running, settled = limit >= 0, limit < 0
    taken = final_losses = final_norms = torch.zeros_like(limit)
    moved, interrupted = True, False

    for step, batch in enumerate(itertools.repeat(None) if batches is None else batches):
        losses = evaluate(model, batch)
        norms = stepper.gradient_norm(losses)

        # A model that has stopped keeps its last figures, and its reason.
        final_losses, final_norms = losses.where(running, final_losses), norms.where(running, final_norms)
        if converged is not None:
            settled = settled | (running & converged(step, losses, norms))
        running = running & ~settled & (limit > step) & (losses + norms < torch.inf)  # false for a NaN, too
        if step % check_every == 0 or step == last_step:
            live = int(running.sum()) if moved else 0
        interrupted = callback is not None and bool(callback(Progress(step, final_losses, final_norms, running, live)))
        if interrupted or not live:
            break

        with _still(parameters, running) if live < len(losses) or check_every > 1 else nullcontext():
            moved = stepper.step(step, functools.partial(evaluate, model, batch))
        taken = taken + running

    model.zero_grad()
    sound = _intact(parameters, len(losses)) & (final_losses + final_norms).isfinite()
    rows = torch.stack([sound, settled.expand_as(sound), taken.expand_as(sound), final_losses], 1).tolist()
    return [
        Stop(_reason(is_sound, is_settled or not moved, interrupted), int(count), loss)
        for is_sound, is_settled, count, loss in rows
    ]


def shuffled_batches(periods: int, size: int, seed: int = 0) -> Iterator[Tensor]:
    """Positions of at most `size` periods at a time, pass after pass in a new order. They are on the CPU."""
    generator = torch.Generator().manual_seed(seed)
    while True:
        yield from torch.randperm(periods, generator=generator).tensor_split(math.ceil(periods / size))


@torch.enable_grad()
def _by_autograd(objective: Callable[[Any, Any], Tensor], model: nn.Module, batch: Any) -> Tensor:
    """Each model's loss, leaving the gradients in the parameters."""
    model.zero_grad()
    losses = objective(model, batch)
    losses.sum().backward()
    return losses.detach().view(-1)


@contextmanager
def _still(parameters: list[nn.Parameter], running: Tensor) -> Iterator[None]:
    """Put back the models that have stopped, so that each ends where it would have ended alone."""
    before = [each.clone() for each in parameters]
    yield
    for each, old in zip(parameters, before, strict=True):
        each.copy_(torch.where(running.view(-1, *[1] * (each.ndim - 1)), each, old).view_as(each))


def _intact(parameters: list[nn.Parameter], models: int) -> Tensor:
    """Whether each model is finite and on its manifold. Some LAPACKs answer an overflow with zeros, and not NaN."""
    checks = [
        orthonormality_error(each) < _OFF_THE_MANIFOLD if is_orthonormal(each) else each.isfinite()
        for each in parameters
    ]
    return torch.cat([each.reshape(models, -1) for each in checks], 1).all(1)


def _reason(sound: bool, converged: bool, interrupted: bool) -> Reason:
    if not sound:
        return "not finite"
    if converged:
        return "converged"
    return "stopped early" if interrupted else "step limit"
