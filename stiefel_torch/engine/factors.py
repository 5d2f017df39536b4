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
_EARLY_STEPS = 6  # a fit that converges within these is on nearly white inputs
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
    if optimizer is not None:  # some of torch's optimisers flatten their parameters with `view`
        model.A.data, model.beta.data = model.A.data.contiguous(), model.beta.data.contiguous()
    stepper: Stepper
    # Adaptive rates need exact gradients, of an objective that depends on A·beta alone.
    if _adapts(first) and optimizer is None and objective.penalty is None and isinstance(manifold, geoopt.Stiefel):
        stepper = Adaptive(named_optimizer(model, first, (0.0, 0.0)), model, objective, settings)
    else:
        stepper = stepper_for(model, first, optimizer, rates=_STEP_LENGTHS, steps=first.steps)
    # A line search fits each batch as well as it can, so it would end at the last one's optimum.
    size = None if first.batch_periods is None or stepper.searches else first.batch_periods
    running = _RunningModels(objective, len(settings))

    def watch(progress: Progress) -> None:
        running.narrow(progress)
        if callback is not None:
            callback(progress)

    closed_form = objective.penalty is None and optimizer is None
    with torch.inference_mode(closed_form and objective.custom is None):
        stops = train(
            model,
            running.evaluate if closed_form else objective.of_model,
            stepper,
            steps=[each.steps for each in settings],
            converged=None if size else _stopping_rule(settings, objective),
            manifold=manifold,
            batches=shuffled_batches(periods, size, seed) if size else None,
            callback=watch,
            autograd=not closed_form,
        )
    if size:  # the last batch's loss says little
        whole = objective.of_model(model).tolist()
        stops = [stop._replace(loss=loss) for stop, loss in zip(stops, whole, strict=True)]
    has_beta = model.beta.any((1, 2)).tolist()  # dividing it by an infinite length leaves zeros
    return [stop if sound else stop._replace(reason="not finite") for stop, sound in zip(stops, has_beta, strict=True)]


def _stopping_rule(settings: Sequence[TrainingSettings], objective: Objective) -> Callable[..., Tensor]:
    """A model has converged when the gain that is left, about |gradient|² / (2 · score), is within its tolerance.

    That is exact near the optimum on white inputs, where the loss's curvature is the score itself.
    """
    level = objective.level
    per_cosine = 1.0 if objective.units is None else objective.units.per_cosine.abs().mean()
    tolerances = [_tolerances(each, objective) for each in settings]
    early, later = (2 * per_cosine * objective.cosine.scale.new_tensor(tolerances)).T

    def converged(step: int, losses: Tensor, norms: Tensor) -> Tensor:
        return norms * norms < (early if step <= _EARLY_STEPS else later) * (losses - level).abs()

    return converged


def _tolerances(settings: TrainingSettings, objective: Objective) -> tuple[float, float]:
    """The gain in mean cosine that is not worth a step: in the first `_EARLY_STEPS`, and after them."""
    if not isinstance(settings.tolerance, str):
        return settings.tolerance, settings.tolerance
    if objective.prior is not None:
        return 2e-5, 2e-5  # such a fit is for new data, where its score has a sampling error of about 5e-3
    if objective.custom is not None:
        return 1e-8, 1e-8  # the minimiser to about three decimals, since its error goes with the root of the gain
    # The optimum to about five decimals. A slow fit has flat directions, in which up to ten times more is left.
    return 5e-6, 5e-7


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
