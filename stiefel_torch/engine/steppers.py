"""A stepper is a torch optimiser, together with whatever sets its rates from step to step."""

import functools
import inspect
import math
import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stiefel_torch.config.training import OPTIMIZERS, TrainingSettings
from stiefel_torch.engine.manifold import ManifoldParameter, constrained, geoopt
from stiefel_torch.errors import StiefelError

OptimizerFactory = Callable[[list[nn.Parameter]], Optimizer]


class Stepper:
    """Steps any torch optimiser, and leaves its rates alone."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.parameters = [each for group in optimizer.param_groups for each in group["params"]]

    @functools.cached_property
    def searches(self) -> bool:
        """Whether the optimiser evaluates the loss itself, as a line search does."""
        closure = inspect.signature(self.optimizer.step).parameters.get("closure")
        return closure is not None and closure.default is closure.empty

    def gradient_norm(self, losses: Tensor) -> Tensor:
        """The length of each model's Riemannian gradient. The trainer asks for it before each step."""
        squares = torch.zeros_like(losses)
        for point in self.parameters:
            if (gradient := point.grad) is not None:
                if isinstance(point, ManifoldParameter):
                    gradient = point.manifold.egrad2rgrad(point, gradient)
                squares += gradient.reshape(len(losses), -1).square().sum(1)
        return squares.sqrt()

    def step(self, step: int, evaluate: Callable[[], Tensor]) -> bool:
        """Take step number `step`, and say whether there was one to take. `evaluate` renews losses and gradients."""
        if self.searches:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", geoopt.optim.rlinesearch.LineSearchWarning)  # returned instead
                self.optimizer.step(torch.no_grad()(lambda: float(evaluate().sum())))
        else:
            self.optimizer.step()
        if not isinstance(self.optimizer, geoopt.optim.mixin.OptimMixin):  # torch's own know nothing of manifolds
            for point in self.parameters:
                if isinstance(point, ManifoldParameter) and point.isfinite().all():
                    point.proj_()
        return getattr(self.optimizer, "last_step_size", 0) is not None


class Scheduled(Stepper):
    """Rates that are step lengths, and that fade along half a cosine to zero at `steps` if that is given.

    Adam's rate is a step length already. Any other is divided by the size of its group's first gradient.
    """

    def __init__(self, optimizer: Optimizer, steps: int | None) -> None:
        super().__init__(optimizer)
        self._steps = steps
        self._rates = [group["lr"] for group in optimizer.param_groups]

    def step(self, step: int, evaluate: Callable[[], Tensor]) -> bool:
        groups = self.optimizer.param_groups
        if step == 0 and "betas" not in self.optimizer.defaults:
            self._rates = [
                rate / _gradient_size(group["params"]) for rate, group in zip(self._rates, groups, strict=True)
            ]
        share = 1.0 if self._steps is None else (1 + math.cos(math.pi * min(1.0, step / self._steps))) / 2
        for group, rate in zip(groups, self._rates, strict=True):
            group["lr"] = rate * share
        return super().step(step, evaluate)


def _gradient_size(parameters: list[nn.Parameter]) -> float:
    """What Adam would divide by: the root mean square over matrices on a manifold, and otherwise over entries."""
    squares = [
        each.grad.square().sum((-2, -1)) if isinstance(each, ManifoldParameter) else each.grad.square()
        for each in parameters
        if each.grad is not None
    ]
    return float(torch.cat([each.flatten() for each in squares]).mean().sqrt()) or 1.0 if squares else 1.0


def named_optimizer(model: nn.Module, settings: TrainingSettings, rates: tuple[float, float]) -> Optimizer:
    """The settings' optimiser, with one group for the model's manifold parameters and one for the others."""
    others = [each for each in model.parameters() if not isinstance(each, ManifoldParameter)]
    groups = [{"params": own, "lr": rate} for own, rate in zip((constrained(model), others), rates, strict=True) if own]
    return OPTIMIZERS[settings.optimizer](groups, settings)


def stepper_for(
    model: nn.Module,
    settings: TrainingSettings,
    own: OptimizerFactory | None = None,
    *,
    rates: tuple[float, float],
    steps: int,
) -> Stepper:
    """The user's `own` optimiser with the user's own rates, or else the one that the settings name.

    Args:
        model: What is trained.
        settings: Their two learning rates multiply `rates`; under `schedule = "plain"`, they are the rates.
        own: A function from the parameters to an optimiser.
        rates: Step lengths that suit the model: for its manifold parameters, and for the others.
        steps: The step at which the rates have faded to zero, unless the schedule is `constant` or `plain`.
    """
    if own is not None:
        optimizer = own(list(model.parameters()))
        if not isinstance(optimizer, Optimizer):
            raise StiefelError(f"optimizer must return a torch optimiser, but it returned {optimizer!r}")
        return Stepper(optimizer)
    plain = settings.schedule == "plain"
    for_a, for_rest = (1.0, 1.0) if plain else rates
    optimizer = named_optimizer(
        model, settings, (for_a * settings.learning_rate, for_rest * settings.beta_learning_rate)
    )
    if plain or "lr" not in optimizer.defaults:
        return Stepper(optimizer)
    return Scheduled(optimizer, None if settings.schedule == "constant" else max(1, steps))
