"""Schedules set an optimiser's rates from step to step. The default of a linear model is in `fast/adaptive.py`."""

import math

import torch
from torch import Tensor
from torch.optim import Optimizer

from stiefel_torch.engine.manifold import ManifoldParameter
from stiefel_torch.engine.optimizers import is_adam, parameters_of


class Schedule:
    """Leaves the rates as they are: `schedule = "plain"`, and any optimiser of a user's own."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer

    @torch.no_grad()
    def gradient_norm(self) -> float:
        """The length of the Riemannian gradient. The loop asks for it after each backward pass."""
        squares = [
            _riemannian_gradient(point).square().sum()
            for point in parameters_of(self.optimizer)
            if point.grad is not None
        ]
        return math.sqrt(sum(squares))

    def before_step(self, step: int, loss: float) -> None:
        """Set the rates of step number `step`."""

    def after_step(self) -> None:
        """Tidy the parameters."""


class StepLengths(Schedule):
    """Rates that are lengths of steps, whatever the optimiser and the loss's units.

    Adam's rate is a step length already. Any other is divided by the size of its group's first gradient.

    Args:
        optimizer: Its groups are A and the other parameters. Their rates multiply `lengths`.
        lengths: A step length for each group.
        fade_over: If given, the rates fade along half a cosine to zero at this step.
    """

    def __init__(self, optimizer: Optimizer, lengths: tuple[float, float], fade_over: int | None) -> None:
        super().__init__(optimizer)
        self._fade_over = fade_over
        self._rates = [group["lr"] * length for group, length in zip(optimizer.param_groups, lengths, strict=False)]

    def before_step(self, step: int, loss: float) -> None:
        groups = self.optimizer.param_groups
        if step == 0 and not is_adam(self.optimizer):
            sizes = [_gradient_size(group["params"]) for group in groups]
            self._rates = [rate / size for rate, size in zip(self._rates, sizes, strict=True)]
        for group, rate in zip(groups, self._rates, strict=True):
            group["lr"] = rate * fading(step, self._fade_over)


def fading(step: int, fade_over: int | None) -> float:
    """Half a cosine, from one at step 0 to zero at step `fade_over`; always one if that is None."""
    return 1.0 if fade_over is None else (1 + math.cos(math.pi * min(1.0, step / fade_over))) / 2


def _riemannian_gradient(point: Tensor) -> Tensor:
    assert point.grad is not None
    return point.manifold.egrad2rgrad(point, point.grad) if isinstance(point, ManifoldParameter) else point.grad


def _gradient_size(parameters: list[Tensor]) -> float:
    """What Adam would divide by: the root mean square over matrices on a manifold, and otherwise over entries."""
    squares = []
    for point in parameters:
        if point.grad is not None:
            square = point.grad.square()
            squares.append((square.sum((-2, -1)) if isinstance(point, ManifoldParameter) else square).flatten())
    size = float(torch.cat(squares).mean().sqrt()) if squares else 0.0
    return size or 1.0
