"""Training a FactorModel as its settings say: the choice of a stepper, and the call of the one loop."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from stiefel_torch.config.training import TrainingSettings
from stiefel_torch.engine.adaptive import Adaptive
from stiefel_torch.engine.manifold import geoopt, manifold_for
from stiefel_torch.engine.model import FactorModel
from stiefel_torch.engine.objective import Objective
from stiefel_torch.engine.steppers import OptimizerFactory, Stepper, named_optimizer, stepper_for
from stiefel_torch.engine.trainer import Progress, Stop, shuffled_batches, train

_STEP_LENGTHS = 0.03, 0.03  # for A and beta: with these, Adam turns a random start to the optimum in about 300 steps
_NARROW_AT = 0.75  # of the models being evaluated; copying a design for fewer savings would not pay


def trains_in_batches(settings: TrainingSettings) -> bool:
    """Whether models with these settings can train side by side, each with its own rates and its own last step."""
    return settings.loss == "cosine" and settings.manifold == "euclidean" and _adapts(settings)


def _adapts(settings: TrainingSettings) -> bool:
    return settings.optimizer in ("adam", "sgd") and settings.schedule != "plain" and settings.batch_periods is None


def train_factors(
    model: FactorModel,
    objective: Objective,
    settings: Sequence[TrainingSettings],
    optimizer: OptimizerFactory | None = None,
    manifold: geoopt.Manifold | None = None,
    *,
    seed: int = 0,
    callback: Callable[[Progress], None] | None = None,
) -> list[Stop]:
    """Minimise `objective` in place. `optimizer` and `manifold` are a user's own, in place of those in the settings.

    `settings` has one entry for each model. Several must be `trains_in_batches`, with one optimiser and `adam_betas`.
    """
    first, periods = settings[0], objective.cosine.design.periods
    manifold = manifold_for(first, manifold)
    stepper: Stepper
    # Adaptive rates need exact gradients, of an objective that depends on A·beta alone.
    if _adapts(first) and optimizer is None and objective.penalty is None and isinstance(manifold, geoopt.Stiefel):
        stepper = Adaptive(named_optimizer(model, first, (0.0, 0.0)), model, objective, settings)
    else:
        stepper = stepper_for(model, first, optimizer, rates=_STEP_LENGTHS, steps=first.steps)
    # A line search fits each batch as well as it can, so it would end at the last one's optimum.
    size = None if stepper.searches else first.batch_periods
    running = _RunningModels(objective, len(settings))

    def watch(progress: Progress) -> None:
        running.narrow(progress)
        if callback is not None:
            callback(progress)

    closed_form = objective.penalty is None
    with torch.inference_mode(closed_form and objective.custom is None and optimizer is None):
        stops = train(
            model,
            running.evaluate if closed_form else objective.of_model,
            stepper,
            steps=[each.steps for each in settings],
            tolerance=[0.0 if size else _tolerance(each, objective) for each in settings],
            level=objective.units.level,
            manifold=manifold,
            batches=shuffled_batches(periods, size, seed) if size else None,
            callback=watch,
            autograd=not closed_form,
        )
    if size:  # the last batch's loss says little
        whole = objective.of_model(model).tolist()
        stops = [stop._replace(loss=loss) for stop, loss in zip(stops, whole, strict=True)]
    vanished = (model().detach().flatten(1) == 0).all(1).tolist()  # as when beta is divided by an infinite length
    return [stop._replace(reason="not finite") if zero else stop for stop, zero in zip(stops, vanished, strict=True)]


def _tolerance(settings: TrainingSettings, objective: Objective) -> float:
    """The gain that is not worth a step, in the units of the loss."""
    if not isinstance(settings.tolerance, str):
        in_cosines = settings.tolerance
    elif objective.prior is not None:
        in_cosines = 2e-5  # such a fit is for new data, where its score has a sampling error of about 5e-3
    elif objective.custom is None:
        in_cosines = 3e-6  # the optimum to five decimals
    else:
        in_cosines = 1e-8  # the minimiser to about four, since its error goes with the root of the gain left
    return in_cosines * objective.units.per_cosine


class _RunningModels:
    """An objective that stops spending time on the models that have stopped."""

    def __init__(self, objective: Objective, models: int) -> None:
        self._whole = self._part = objective
        self._evaluated = models
        self._models: Tensor | None = None

    def evaluate(self, model: FactorModel, periods: Tensor | None) -> Tensor:
        """The losses, with the gradients left in the model. Both are zero for a model that is left out."""
        coordinates = model()
        if self._models is None:
            losses, gradient = self._whole.with_gradient(coordinates, periods)
        else:
            losses, gradient = (
                each.new_zeros(len(coordinates), *each.shape[1:]).index_copy(0, self._models, each)
                for each in self._part.with_gradient(coordinates[self._models], periods)
            )
        model.set_gradients(gradient)
        return losses

    def narrow(self, progress: Progress) -> None:
        if 0 < progress.live <= _NARROW_AT * self._evaluated:
            self._models, self._evaluated = torch.nonzero(progress.running).squeeze(1), progress.live
            self._part = self._whole.select(self._models)
