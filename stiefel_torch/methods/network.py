"""Training a FactorNetwork on examples of any kind: channels of bars, or the rows of a feature table."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stiefel_torch.config.model import ModelSettings
from stiefel_torch.engine.heads import FactorNetwork
from stiefel_torch.engine.manifold import manifold_for
from stiefel_torch.engine.steppers import stepper_for
from stiefel_torch.engine.trainer import Progress, shuffled_batches, train
from stiefel_torch.errors import StiefelError
from stiefel_torch.methods.base import Customisation
from stiefel_torch.methods.network_examples import Examples, MemberSplit
from stiefel_torch.methods.network_objective import NetworkObjective, Stage
from stiefel_torch.methods.network_ridge import FOLDS, fit_ridge
from stiefel_torch.methods.network_start import starting_network


class StepPlan(NamedTuple):
    """Step lengths for A and for the head, the share of `training.steps` to take, and how many stages to judge."""

    rates: tuple[float, float]
    share: float
    stages: int


# These were chosen on the training years of three markets; see docs/bars.md. A linear head starts near its optimum.
_NETWORK, _LINEAR = StepPlan((0.3, 0.003), 1.0, 5), StepPlan((0.02, 0.003), 0.05, 1)
_BATCH_CELLS, _LEAST_BATCH_PERIODS = 2400, 8
_SEARCH_BATCHES = 8  # a line search trusts its batch, so it gets this many at once
_PASSES_BEFORE_STOPPING = 8  # until then, a worse stage is more likely the noise of the steps than overfitting


class NetworkFit(NamedTuple):
    """The best stage's `network` and `held_out` scores, and how the fit ended, as plain JSON."""

    network: FactorNetwork
    held_out: Tensor
    training: dict[str, Any]


def fit_network(
    examples: Examples,
    settings: ModelSettings,
    own: Customisation | None = None,
    watch: Callable[[Stage], None] | None = None,
) -> NetworkFit:
    """Train an ensemble in which each member holds out one block of periods, and keep the stage that is best on those.

    Members start from a ridge regression, and draw their own batches of periods. A stage ends each time that the
    steps have doubled. Under `head = "auto"` the linear start is a stage too, so the better head is kept.

    Args:
        examples: The inputs and targets.
        settings: `head`, `factors`, `seed` and `training` are read.
        own: The user's loss, penalty, optimiser or manifold. The loss and the penalty are called for each member.
        watch: Called with each stage.

    Example:
        >>> fit = fit_network(Examples(inputs, targets, mask), ModelSettings(head="network"))
        >>> fit.network.predict(new_inputs)
    """
    own, training = own or Customisation(), settings.training
    recipe = _LINEAR if settings.head == "linear" else _NETWORK
    steps, folds, ridge = math.ceil(recipe.share * training.steps), examples.folds(FOLDS), fit_ridge(examples)
    network = starting_network(ridge, settings).to(examples.targets)
    objective = NetworkObjective(examples, folds, settings, own)
    # Rates stay as they are, since it is the mean over steps that removes their noise.
    steady = training.model_copy(update={"schedule": "constant"} if training.schedule == "adaptive" else {})
    stepper = stepper_for(network, steady, own.optimizer, rates=recipe.rates, steps=steps)
    periods, _, stocks = examples.inputs.shape
    size = training.batch_periods or max(_LEAST_BATCH_PERIODS, _BATCH_CELLS // stocks)
    size = min(size * (_SEARCH_BATCHES if stepper.searches else 1), *(len(fold.training) for fold in folds))

    stages: list[Stage] = []
    ends = {math.ceil(steps / 2**halvings) for halvings in range(recipe.stages)}
    trail = _Trail(network)

    def add(step: int, candidate: FactorNetwork) -> None:
        stages.append(objective.judge(step, candidate))
        if watch is not None:
            watch(stages[-1])

    def after_step(progress: Progress) -> bool:
        trail.add()
        if progress.step not in ends and progress.live:
            return False
        add(progress.step, trail.mean())
        overfits = min(stages, key=_loss).step < progress.step
        return overfits and progress.step * size > _PASSES_BEFORE_STOPPING * periods

    if settings.head == "auto" and own == Customisation():
        add(0, network.linear_part())
    manifold, batches = manifold_for(training, own.manifold), _batches(folds, size, settings.seed)
    (stop,) = train(network, objective, stepper, steps=steps, manifold=manifold, batches=batches, callback=after_step)
    if stop.reason == "not finite":
        cure = (
            "lower training.learning_rate" if stop.steps else "the loss, the penalty or a gradient is NaN or infinite"
        )
        raise StiefelError(f"training was no longer finite after {stop.steps} steps: {cure}")
    best = min(stages, key=_loss)
    reason = "stopped early" if best.step < steps else "trained"
    facts = {"reason": reason, "kept_step": best.step, "head": "network" if best.network.units else "linear"}
    facts |= {"loss": best.loss, "shrinkage": ridge.shrinkage.tolist()}
    return NetworkFit(best.network, best.held_out, stop._asdict() | facts)


def _batches(folds: list[MemberSplit], size: int, seed: int) -> Iterator[Tensor]:
    """For each step, `size` of each member's own training periods: (members, size)."""
    passes = [shuffled_batches(len(fold.training), len(fold.training), seed + at) for at, fold in enumerate(folds)]
    waiting = [fold.training[:0] for fold in folds]
    while True:
        for at, fold in enumerate(folds):
            if len(waiting[at]) < size:
                waiting[at] = torch.cat([waiting[at], fold.training[next(passes[at])]])
        yield torch.stack([each[:size] for each in waiting])
        waiting = [each[size:] for each in waiting]


class _Trail:
    """The mean of a network's parameters over the steps since it was last asked for."""

    def __init__(self, network: FactorNetwork) -> None:
        self.network, self.parameters, self.count = network, dict(network.named_parameters()), 0
        self.means = {name: torch.zeros_like(values) for name, values in self.parameters.items()}

    def add(self) -> None:
        self.count += 1
        for name, mean in self.means.items():
            mean.lerp_(self.parameters[name], 1 / self.count)

    def mean(self) -> FactorNetwork:
        self.count = 0
        return self.network.averaged({name: mean.nan_to_num() for name, mean in self.means.items()})


def _loss(stage: Stage) -> float:
    return stage.loss
