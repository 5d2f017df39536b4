"""Training a FactorModel as its settings say. Every fit of A in the package goes through `fit`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.optim import Optimizer

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.manifold import place_on
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.optimizers import named_optimizer, searches
from stiefel_torch.engine.schedules import Schedule, StepLengths
from stiefel_torch.engine.trainer import Progress, Stop, train
from stiefel_torch.engine.user_parts import UserParts
from stiefel_torch.errors import StiefelError


class Objective(ABC):
    """A loss on some data, and what its model needs to be trained well.

    Attributes:
        parts: A user's own loss, penalty, optimiser or manifold, if any.
        step_lengths: The rates that suit the model, for A and for its other parameters. The settings multiply them.
    """

    parts: UserParts
    step_lengths: tuple[float, float]

    @abstractmethod
    def of_model(self, model: FactorModel, periods: Tensor | None = None) -> Tensor:
        """The loss with any penalty, on a batch of `periods` or on all."""

    @abstractmethod
    def batches(self, size: int | None, seed: int, for_search: bool) -> Iterator[Tensor] | None:
        """The periods of each step, given `training.batch_periods`; None for all. `for_search` is for a line search."""

    def adaptive_schedule(
        self, model: FactorModel, optimizer: Optimizer, settings: TrainingSettings
    ) -> Schedule | None:
        """A schedule that reads its rates off this loss, if it has one for these settings."""
        return None

    def stopping_rule(self, settings: TrainingSettings) -> Callable[[int, float, float], bool] | None:
        """When a fit on all the periods has converged, as `train` takes it."""
        return None

    def is_sound(self, model: FactorModel) -> bool:
        """False for a trained model that is finite, but only because an overflow was turned into zeros."""
        return True


def fit(
    model: FactorModel,
    objective: Objective,
    settings: TrainingSettings,
    seed: int = 0,
    callback: Callable[[Progress], bool | None] | None = None,
) -> Stop:
    """Minimise `objective` in place, or raise if training overflows. `seed` draws the batches."""
    place_on(objective.parts.manifold_for(settings), model)
    optimizer, schedule = _optimizer_and_schedule(model, objective, settings)
    batches = objective.batches(settings.batch_periods, seed, for_search=searches(optimizer))
    stop = train(
        model,
        objective.of_model,
        optimizer,
        steps=settings.steps,
        schedule=schedule,
        batches=batches,
        converged=objective.stopping_rule(settings) if batches is None else None,
        callback=callback,
    )
    if stop.reason == "not finite" or not objective.is_sound(model):
        cure = "lower training.learning_rate" if stop.steps else "check any loss or penalty of your own"
        raise StiefelError(
            f"training overflowed or turned NaN after {stop.steps} steps; {cure}, or look for huge values in the data"
        )
    return stop


def shuffled_batches(periods: int, size: int, seed: int = 0) -> Iterator[Tensor]:
    """Positions of at most `size` periods at a time, pass after pass in a new order. They are on the CPU."""
    generator = torch.Generator().manual_seed(seed)
    while True:
        yield from torch.randperm(periods, generator=generator).tensor_split(math.ceil(periods / size))


def _optimizer_and_schedule(
    model: FactorModel, objective: Objective, settings: TrainingSettings
) -> tuple[Optimizer, Schedule | None]:
    if objective.parts.optimizer is not None:
        return objective.parts.make_optimizer(model), None
    rates = settings.learning_rate, settings.beta_learning_rate
    optimizer = named_optimizer(model, settings, rates)
    if settings.schedule == "plain" or "lr" not in optimizer.defaults:  # a line search has no rate
        return optimizer, None
    if schedule := objective.adaptive_schedule(model, optimizer, settings):
        return optimizer, schedule
    fade_over = None if settings.schedule == "constant" else max(1, settings.steps)
    return optimizer, StepLengths(optimizer, objective.step_lengths, fade_over)
